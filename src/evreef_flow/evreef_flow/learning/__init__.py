"""Flow networks and their training."""

from evreef_data.errors import require_extra

for _module in ("torch", "safetensors"):
    require_extra(_module, "torch", "a flow network")
