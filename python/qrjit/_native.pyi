from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, Literal, TypeAlias

version: str

class Error(RuntimeError): ...

class Problem:
    def __init__(
        self,
        batch: int,
        m: int,
        n: int,
        scalar: int,
        layout: tuple[bool, int, int],
        operation: int,
        k: int | None,
        operand: tuple[bool, int, int] | None,
        mode: int,
        positive: bool,
        left: bool,
        transpose: bool,
        pivoting: bool,
    ) -> None: ...

def parse_shape(text: str, /) -> tuple[int, int, int]: ...
def generate_input(problem: Problem, family: str, cond: int, seed: int, address: int, /) -> None: ...

class Plan:
    @property
    def config(self) -> str: ...
    @property
    def has_residuals(self) -> bool: ...
    @property
    def source(self) -> Literal["pinned", "tuned", "shipped", "rule"]: ...
    @property
    def workspace_bytes(self) -> int: ...
    def execute(
        self, addresses: Sequence[int], workspace: int, stream: int, /, rcond: float = -1.0
    ) -> None: ...

class ListPlan:
    @property
    def workspace_bytes(self) -> int: ...
    def execute(self, items: Sequence[Sequence[int]], workspace: int, stream: int, /) -> None: ...

def get_plan(ordinal: int, problem: Problem, captured: bool, /) -> Plan: ...
def get_list_plan(ordinal: int, problems: Sequence[Problem], captured: bool, /) -> ListPlan: ...
def retire_plans() -> None: ...
def synchronize(ordinal: int, stream: int, /) -> None: ...

class Request:
    def __init__(self, text: str, defaults: str, /) -> None: ...

def requested_plan(ordinal: int, request: Request, /) -> Plan: ...
def pin(ordinal: int, requests: Sequence[Request], any_order: bool, config: str, /) -> None: ...
def warm(ordinal: int, gpus: Sequence[str], requests: Sequence[Request], up_to: bool, /) -> int: ...
def exchange_range(name: str, /) -> Literal["default", "column", "full"]: ...
def range_number() -> int: ...
def xla_handlers() -> tuple[tuple[str, object, object], ...]: ...

class ArrayView:
    def __init__(self, capsule: object, /) -> None: ...
    @property
    def address(self) -> int: ...
    @property
    def strides(self) -> list[int]: ...

CandidateRow: TypeAlias = tuple[str, Literal["timed", "dropped", "wrong"], float]

def sweep(
    ordinal: int,
    requests: Sequence[Request],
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
        is_pre_dispatching: Callable[[], bool],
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
    def run(self, a: object, /) -> Any: ...
