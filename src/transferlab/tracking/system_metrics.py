"""The machine's load, as metrics."""

import psutil
import torch


def metrics() -> dict[str, float]:
    """Under MLflow's names. Its own monitor would bypass the outbox, and miss short runs."""
    memory = psutil.virtual_memory()
    found = {
        "cpu_utilization_percentage": psutil.cpu_percent(),
        "system_memory_usage_megabytes": memory.used / 1e6,
        "system_memory_usage_percentage": memory.percent,
        "process_memory_megabytes": psutil.Process().memory_info().rss / 1e6,
    }
    if torch.cuda.is_initialized():
        found["gpu_0_memory_usage_megabytes"] = torch.cuda.max_memory_reserved() / 1e6
    return {f"system/{name}": value for name, value in found.items()}
