"""The line that applies each cure, in each language whose binding has a way to."""

NO_ARENA = {
    "python": "session_options.enable_cpu_mem_arena = False",
    "c": "ort->DisableCpuMemArena(session_options);",
    "cpp": "session_options.DisableCpuMemArena();",
    "java": "sessionOptions.setCPUArenaAllocator(false);",
    "javascript": "await ort.InferenceSession.create(model, {{ enableCpuMemArena: false }});",
    "go": "sessionOptions.SetCpuMemArena(false)",
    "rust": "builder.with_execution_providers([ep::CPU::default().with_arena_allocator(false).build()])?",
    "csharp": "sessionOptions.EnableCpuMemArena = false;",
}
NO_PATTERN = {
    "python": "session_options.enable_mem_pattern = False",
    "c": "ort->DisableMemPattern(session_options);",
    "cpp": "session_options.DisableMemPattern();",
    "java": "sessionOptions.setMemoryPatternOptimization(false);",
    "javascript": "await ort.InferenceSession.create(model, {{ enableMemPattern: false }});",
    "go": "sessionOptions.SetMemPattern(false)",
    "rust": "builder.with_memory_pattern(false)?",
    "csharp": "sessionOptions.EnableMemoryPattern = false;",
}
_ENTRY = '"memory.enable_memory_arena_shrinkage", "{arenas}"'
SHRINKAGE = {
    "python": f"run_options.add_run_config_entry({_ENTRY})",
    "c": f"ort->AddRunConfigEntry(run_options, {_ENTRY});",
    "cpp": f"run_options.AddConfigEntry({_ENTRY});",
    "java": f"runOptions.addRunConfigEntry({_ENTRY});",
    "rust": f"run_options.set({_ENTRY})?;",
    "csharp": f"runOptions.AddRunConfigEntry({_ENTRY});",
}
EXACT_GPU_ARENA = {
    "python": "providers = {providers}",
    "c": "cuda_options.arena_extend_strategy = 1;  // kSameAsRequested",
    "cpp": "cuda_options.arena_extend_strategy = 1;  // kSameAsRequested",
    "java": 'cudaOptions.add("{name}", "{value}");',
    "go": 'cudaOptions.Update(map[string]string{{"{name}": "{value}"}})',
    "rust": "ep::CUDA::default().with_arena_extend_strategy(ArenaExtendStrategy::SameAsRequested)",
    "csharp": 'cudaOptions.UpdateOptions(new() {{ ["{name}"] = "{value}" }});',
}
TRIM = {
    "python": 'ctypes.CDLL("libc.so.6").malloc_trim(0)  # after each step',
    "c": "malloc_trim(0);  // after each Run; from <malloc.h>",
    "cpp": "malloc_trim(0);  // after each Run; from <malloc.h>",
    "go": "C.malloc_trim(0) // after each Run; with #include <malloc.h>",
    "rust": "unsafe {{ libc::malloc_trim(0) }}; // after each run",
}
