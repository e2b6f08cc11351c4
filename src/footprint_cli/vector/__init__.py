"""Reading and writing vector layers."""
