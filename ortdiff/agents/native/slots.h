// Positions in OrtApi. ORT only ever appends to it, so they hold for every release that has the entry.
#pragma once

// The length of the table, as far as we use it, from each minor release on.
#define TABLE_LENGTHS {{15, 255}, {16, 266}, {17, 276}, {18, 280}, {20, 285}, {22, 313}, {23, 390}, {24, 407}}

enum {
  GetErrorMessage = 2,
  CreateSession = 7,
  CreateSessionFromArray = 8,
  Run = 9,
  CreateSessionOptions = 10,
  CloneSessionOptions = 12,
  EnableMemPattern = 16,
  DisableMemPattern = 17,
  EnableCpuMemArena = 18,
  DisableCpuMemArena = 19,
  SetSessionGraphOptimizationLevel = 23,
  SetIntraOpNumThreads = 24,
  SetInterOpNumThreads = 25,
  AddCustomOpDomain = 28,
  CreateRunOptions = 39,
  IsTensor = 50,
  GetDimensionsCount = 61,
  GetDimensions = 62,
  GetTensorTypeAndShape = 65,
  CreateCpuMemoryInfo = 69,
  ReleaseStatus = 93,
  ReleaseMemoryInfo = 94,
  ReleaseSession = 95,
  ReleaseRunOptions = 97,
  ReleaseTensorTypeAndShapeInfo = 99,
  ReleaseSessionOptions = 100,
  AddSessionConfigEntry = 130,
  CreateAllocator = 131,
  ReleaseAllocator = 132,
  RunWithBinding = 133,
  BindInput = 136,
  GetBoundOutputValues = 140,
  CreateAndRegisterAllocator = 144,
  CreateArenaCfg = 156,
  ReleaseArenaCfg = 157,
  AddRunConfigEntry = 165,
  CreateSessionWithPrepackedWeightsContainer = 168,
  CreateSessionFromArrayWithPrepackedWeightsContainer = 169,
  AppendTensorRT_V2 = 170,
  CreateTensorRTProviderOptions = 171,
  UpdateTensorRTProviderOptions = 172,
  ReleaseTensorRTProviderOptions = 174,
  HasValue = 192,
  AppendCUDA_V2 = 204,
  CreateCUDAProviderOptions = 205,
  UpdateCUDAProviderOptions = 206,
  ReleaseCUDAProviderOptions = 208,
  AppendProviderByName = 216,
  RunAsync = 260,
  AppendOpenVINO_V2 = 275,
  GetKeyValue = 297,
  ReleaseKeyValuePairs = 300,
  GetEpDevices = 303,
  AppendDevices = 304,
  SetEpSelectionPolicy = 305,
  SetEpSelectionPolicyDelegate = 306,
  EpDevice_EpName = 312,
  AllocatorGetStats = 319,
  SLOTS = 407
};

// Each type of handle that is counted, and the slot that releases it.
#define HANDLE_TYPES(X)                   \
  X(OrtEnv, 92)                           \
  X(OrtMemoryInfo, 94)                    \
  X(OrtSession, 95)                       \
  X(OrtValue, 96)                         \
  X(OrtRunOptions, 97)                    \
  X(OrtTypeInfo, 98)                      \
  X(OrtTensorTypeAndShapeInfo, 99)        \
  X(OrtSessionOptions, 100)               \
  X(OrtCustomOpDomain, 101)               \
  X(OrtModelMetadata, 118)                \
  X(OrtThreadingOptions, 122)             \
  X(OrtAllocator, 132)                    \
  X(OrtIoBinding, 135)                    \
  X(OrtArenaCfg, 157)                     \
  X(OrtPrepackedWeightsContainer, 167)    \
  X(OrtTensorRTProviderOptionsV2, 174)    \
  X(OrtCUDAProviderOptionsV2, 208)        \
  X(OrtLoraAdapter, 282)

// The calls that make one handle for the caller to release: the slot, the argument that gets it, its type.
#define CREATORS(X)                                                          \
  X(CreateEnv, 3, 2, OrtEnv)                                                 \
  X(CreateEnvWithCustomLogger, 4, 4, OrtEnv)                                 \
  X(CreateSessionOptions, 10, 0, OrtSessionOptions)                          \
  X(CloneSessionOptions, 12, 1, OrtSessionOptions)                           \
  X(CreateCustomOpDomain, 26, 1, OrtCustomOpDomain)                          \
  X(SessionGetInputTypeInfo, 33, 2, OrtTypeInfo)                             \
  X(SessionGetOutputTypeInfo, 34, 2, OrtTypeInfo)                            \
  X(SessionGetOverridableInitializerTypeInfo, 35, 2, OrtTypeInfo)            \
  X(CreateTensorAsOrtValue, 48, 4, OrtValue)                                 \
  X(CreateTensorWithDataAsOrtValue, 49, 6, OrtValue)                         \
  X(CreateTensorTypeAndShapeInfo, 57, 0, OrtTensorTypeAndShapeInfo)          \
  X(GetTensorTypeAndShape, 65, 1, OrtTensorTypeAndShapeInfo)                 \
  X(GetTypeInfo, 66, 1, OrtTypeInfo)                                         \
  X(CreateMemoryInfo, 68, 4, OrtMemoryInfo)                                  \
  X(CreateCpuMemoryInfo, 69, 2, OrtMemoryInfo)                               \
  X(GetValue, 80, 3, OrtValue)                                               \
  X(CreateValue, 82, 3, OrtValue)                                            \
  X(CreateOpaqueValue, 83, 4, OrtValue)                                      \
  X(GetMapValueType, 106, 1, OrtTypeInfo)                                    \
  X(GetSequenceElementType, 107, 1, OrtTypeInfo)                             \
  X(SessionGetModelMetadata, 111, 1, OrtModelMetadata)                       \
  X(CreateEnvWithGlobalThreadPools, 119, 3, OrtEnv)                          \
  X(CreateThreadingOptions, 121, 0, OrtThreadingOptions)                     \
  X(CreateAllocator, 131, 2, OrtAllocator)                                   \
  X(CreateIoBinding, 134, 1, OrtIoBinding)                                   \
  X(CreateEnvWithCustomLoggerAndGlobalThreadPools, 151, 5, OrtEnv)           \
  X(CreateArenaCfg, 156, 4, OrtArenaCfg)                                     \
  X(CreateArenaCfgV2, 164, 3, OrtArenaCfg)                                   \
  X(CreatePrepackedWeightsContainer, 166, 0, OrtPrepackedWeightsContainer)   \
  X(CreateTensorRTProviderOptions, 171, 0, OrtTensorRTProviderOptionsV2)     \
  X(CreateSparseTensorAsOrtValue, 179, 4, OrtValue)                          \
  X(CreateSparseTensorWithValuesAsOrtValue, 183, 7, OrtValue)                \
  X(GetSparseTensorValuesTypeAndShape, 188, 1, OrtTensorTypeAndShapeInfo)    \
  X(GetSparseTensorIndicesTypeShape, 190, 2, OrtTensorTypeAndShapeInfo)      \
  X(CreateCUDAProviderOptions, 205, 0, OrtCUDAProviderOptionsV2)             \
  X(KernelInfo_GetInputTypeInfo, 234, 2, OrtTypeInfo)                        \
  X(KernelInfo_GetOutputTypeInfo, 235, 2, OrtTypeInfo)                       \
  X(KernelInfoGetAttribute_tensor, 236, 3, OrtValue)                         \
  X(GetOptionalContainedTypeInfo, 251, 1, OrtTypeInfo)                       \
  X(KernelContext_GetAllocator, 253, 2, OrtAllocator)                        \
  X(KernelInfoGetAllocator, 278, 2, OrtAllocator)                            \
  X(CreateLoraAdapter, 280, 2, OrtLoraAdapter)                               \
  X(CreateLoraAdapterFromArray, 281, 3, OrtLoraAdapter)                      \
  X(CreateTensorWithDataAndDeleterAsOrtValue, 292, 6, OrtValue)              \
  X(CreateMemoryInfo_V2, 320, 7, OrtMemoryInfo)                              \
  X(OpAttr_GetTensorAttributeAsOrtValue, 362, 1, OrtValue)                   \
  X(Graph_GetModelMetadata, 387, 1, OrtModelMetadata)                        \
  X(CreateEnvWithOptions, 406, 1, OrtEnv)

// The calls by which a program adds a provider itself.
#define PROVIDER_CALLS(X) \
  X(152, "CUDA") X(153, "ROCM") X(154, "OpenVINO") X(159, "Tensorrt") X(170, "Tensorrt") X(204, "CUDA") \
  X(209, "MIGraphX") X(220, "CANN") X(239, "Dnnl") X(275, "OpenVINO") X(216, (const char *)b)
