"""Default plans have no cliffs in size or batch, also between the shapes of the shipped table."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch

import qrjit

pytestmark = [pytest.mark.gpu, pytest.mark.timing]

REPEATS = 9


def batches_up_to(largest):
    """Steps of 6%, and both sides of each batch that just fills the SMs."""
    sms = torch.cuda.get_device_properties(0).multi_processor_count
    ladder = {round(1.06**step) for step in range(150)}
    edges = {sms * quarters // 4 + extra for quarters in (1, 2, 4, 8, 12, 16) for extra in (0, 1)}
    return sorted(batch for batch in ladder | edges | {largest} if batch <= largest)


def best_microseconds(operation, shapes):
    """The shapes take turns, so that a change of clock speed reaches them alike.

    Each turn has new entries: about one random square in 150 ends nearly singular, and costs another pass.
    """
    # Filling it empties L2, and lasts until the host has queued the call, so the host's pace does not count.
    filler = torch.empty(1 << 30, dtype=torch.uint8, device="cuda")

    def timed(a):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        filler.zero_()
        start.record()
        getattr(qrjit, operation)(a)
        end.record()
        end.synchronize()
        return start.elapsed_time(end) * 1e3

    rounds = [[timed(torch.randn(shape, device="cuda")) for shape in shapes] for _ in range(1 + REPEATS)]
    return [min(times) for times in zip(*rounds[1:], strict=True)]


@pytest.mark.parametrize("operation", ["geqrf", "qr"])
@pytest.mark.parametrize(("n", "largest_batch"), [(256, 4096), (512, 1024), (1024, 300)])
def test_no_neighbour_and_no_smaller_batch_is_much_slower(operation, n, largest_batch):
    torch.manual_seed(n)
    batches = batches_up_to(largest_batch)
    rows = [[(batch, size, size) for size in (n - 1, n, n + 1)] for batch in batches]
    shapes = [shape for row in rows for shape in row]
    with ThreadPoolExecutor() as pool:
        list(pool.map(partial(qrjit.plan, operation=operation, device=0), shapes))
    times = {}
    for row in rows:
        times.update(zip(row, best_microseconds(operation, row), strict=True))

    below = max((times[row[0]] / times[row[1]], row[0]) for row in rows)
    above = max((times[row[2]] / times[row[1]], row[2]) for row in rows)
    smaller = max((times[a] / times[b], a, b) for a in times for b in times if a[1] == b[1] and a[0] < b[0])
    print(f"{len(batches)} batches. One below: {below}. One above: {above}. A smaller batch: {smaller}.")
    assert below[0] <= 1.4
    assert above[0] <= 1.4
    assert smaller[0] <= 1.15
