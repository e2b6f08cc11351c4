"""Plane geometry on complex numbers, union-find and sorting, for the kernels."""

import numpy as np

from footprint_cli.util.jit import helper


@helper
def dot(a: complex, b: complex) -> float:
    return a.real * b.real + a.imag * b.imag


@helper
def cross(a: complex, b: complex) -> float:
    return a.real * b.imag - a.imag * b.real


@helper
def length(a: complex) -> float:
    return np.sqrt(dot(a, a))


@helper
def unit(a: complex) -> complex:
    size = length(a)
    return a * (1 / size) if size > 1e-12 else 1 + 0j


@helper
def half_angle(a: complex) -> complex:
    """A unit number whose square points along `a`."""
    bisector = unit(a) + 1
    return unit(bisector) if dot(bisector, bisector) > 1e-18 else 1j


@helper
def fourth(a: complex) -> complex:
    return (a * a) * (a * a)


@helper
def distance_to_segment(point: complex, start: complex, end: complex) -> float:
    along = end - start
    share = dot(point - start, along) / (dot(along, along) + 1e-30)
    return length(start + along * min(max(share, 0.0), 1.0) - point)


@helper
def root_of(parents: np.ndarray, item: int) -> int:
    while parents[item] != item:
        parents[item] = parents[parents[item]]
        item = parents[item]
    return item


@helper
def order_by(major: np.ndarray, minor: np.ndarray, count: int) -> np.ndarray:
    """The stable order of the first `count` items by two keys. np.argsort takes seconds longer to compile."""
    order, merged = np.arange(count), np.arange(count)
    run = 1
    while run < count:
        for start in range(0, count, 2 * run):
            middle, end = min(start + run, count), min(start + 2 * run, count)
            left, right = start, middle
            for place in range(start, end):
                take_right = left == middle
                if left < middle and right < end:
                    a, b = order[left], order[right]
                    take_right = major[b] < major[a] or (major[b] == major[a] and minor[b] < minor[a])
                merged[place] = order[right] if take_right else order[left]
                right += take_right
                left += not take_right
        order, merged = merged, order
        run *= 2
    return order
