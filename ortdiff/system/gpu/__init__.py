"""GPUs and NPUs, seen from outside: through NVML, Linux's DRM fdinfo, and Windows's WDDM."""
