"""Squares that several threads share."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from footprint_cli.core.window import Window
from footprint_cli.elevation.squares import Squares


def test_a_thread_works_on_a_free_square_before_it_waits_for_a_busy_one():
    started = [threading.Event(), threading.Event()]
    reads = []

    def read(row, column):
        reads.append(column)
        started[column].set()
        assert started[1].wait(30), "the other thread queues for the first square"
        return np.full((2, 2), column, np.float32)

    squares = Squares(read, side=2, size=2)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(squares.read, Window(0, 0, 1, 1))
        started[0].wait(30)
        assert squares.read(Window(1, 1, 2, 4)).tolist() == [[0, 1, 1]]
    assert first.result().tolist() == [[0]] and reads == [0, 1]
