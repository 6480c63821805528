"""Running a function of tensors as one CUDA graph."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import torch

from transferlab.runtime.errors import first_line
from transferlab.text import console

Function = Callable[..., torch.Tensor]
_WARM_UP_CALLS = 3


@dataclass(frozen=True)
class _Graph:
    replay: Callable[[], None]
    inputs: list[torch.Tensor]
    output: torch.Tensor


class CudaGraphed:
    """Calls a function as it is at first, then from a graph captured for each shape of input.

    The warm-up calls are real ones and capturing runs nothing, so there is no state to put back.
    A graph for each shape keeps a short last batch exact, with BatchNorm too.
    """

    def __init__(self, function: Function, device: torch.device) -> None:
        self._function = function
        self._enabled = device.type == "cuda"
        self._calls: Counter[tuple[torch.Size, ...]] = Counter()
        self._graphs: dict[tuple[torch.Size, ...], _Graph] = {}
        if self._enabled:
            self._stream = torch.cuda.Stream()
            # Safe to share, as each output is copied out before the next replay.
            self._pool = torch.cuda.graph_pool_handle()

    def __call__(self, *inputs: torch.Tensor) -> torch.Tensor:
        if not self._enabled:
            return self._function(*inputs)
        shapes = tuple(tensor.shape for tensor in inputs)
        if shapes not in self._graphs:
            self._calls[shapes] += 1
            if self._calls[shapes] <= _WARM_UP_CALLS:
                return self._warm_up(inputs)
            try:
                self._graphs[shapes] = self._capture(inputs)
            except RuntimeError as error:
                console.say_once(f"Running without CUDA graphs: {first_line(error)}")
                self._enabled = False
                self._graphs.clear()
        if not self._enabled:  # Out here, no traceback holds the failed attempt's tensors.
            return self._function(*inputs)
        graph = self._graphs[shapes]
        for static, tensor in zip(graph.inputs, inputs, strict=True):
            static.copy_(tensor)
        graph.replay()
        return graph.output.clone()

    def _warm_up(self, inputs: tuple[torch.Tensor, ...]) -> torch.Tensor:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            output = self._function(*inputs)
        torch.cuda.current_stream().wait_stream(self._stream)
        return output

    def _capture(self, inputs: tuple[torch.Tensor, ...]) -> _Graph:
        static = [tensor.clone() for tensor in inputs]
        graph = torch.cuda.CUDAGraph()
        # The outer context puts the stream back if capture fails. thread_local lets a caller's
        # other threads use the GPU meanwhile.
        with (
            torch.cuda.stream(self._stream),
            torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"),
        ):
            output = self._function(*static)
        return _Graph(graph.replay, static, output)
