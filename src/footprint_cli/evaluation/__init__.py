"""Scoring predicted buildings against a reference: matching, metrics, confidence intervals and reports."""
