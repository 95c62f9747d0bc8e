from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, Literal, TypeAlias

version: str

class Error(RuntimeError): ...

class Device:
    @staticmethod
    def simulator() -> Device: ...
    @staticmethod
    def cuda(ordinal: int, /) -> Device: ...
    def synchronize(self, stream: int, /) -> None: ...

class Problem:
    def __init__(
        self,
        batch: int,
        m: int,
        n: int,
        bits: int,
        layout: tuple[bool, int, int],
        operation: int,
        k: int | None,
        operand: tuple[bool, int, int] | None,
        mode: int,
        positive: bool,
        left: bool,
        transpose: bool,
    ) -> None: ...

def parse_shape(text: str, /) -> tuple[int, int, int]: ...
def generate_input(problem: Problem, family: str, cond: int, seed: int, address: int, /) -> None: ...

class Plan:
    def __init__(self, device: Device, problem: Problem, config: str, /) -> None: ...
    @property
    def config(self) -> str: ...
    @property
    def source(self) -> Literal["pinned", "tuned", "shipped", "rule"]: ...
    @property
    def workspace_bytes(self) -> int: ...
    def execute(self, addresses: Sequence[int], workspace: int, stream: int, /) -> None: ...

class ListPlan:
    def __init__(self, device: Device, problems: Sequence[Problem], /) -> None: ...
    @property
    def workspace_bytes(self) -> int: ...
    def execute(self, items: Sequence[Sequence[int]], workspace: int, stream: int, /) -> None: ...

class ArrayView:
    def __init__(self, capsule: object, /) -> None: ...
    @property
    def address(self) -> int: ...
    @property
    def strides(self) -> list[int]: ...

CandidateRow: TypeAlias = tuple[str, Literal["timed", "dropped", "wrong"], float]

def sweep(
    device: Device,
    problems: Sequence[Problem],
    budget_seconds: float,
    max_candidates: int,
    restart: bool,
    on_candidate: Callable[[str, CandidateRow], None],
    /,
) -> list[tuple[str, str, float, str, float, bool, list[CandidateRow]]]: ...

class TorchCalls:
    def __init__(
        self,
        torch: ModuleType,
        result_type: Callable[..., Any],
        is_intercepted: Sequence[Callable[[], object]],
        current_device: Callable[[], int],
        is_capturing: Callable[[], bool],
        /,
    ) -> None: ...
    def is_plain(self, tensor: object, /) -> bool: ...
    def remember(
        self,
        a: object,
        plan: Plan,
        empty: Callable[..., Any],
        first_arguments: tuple[object, ...],
        second_arguments: tuple[object, ...],
        workspace_arguments: tuple[object, ...],
        among_several_gpus: bool,
        /,
    ) -> None: ...
    def forget(self) -> None: ...
    def repeat(self, a: object, /) -> Any: ...
