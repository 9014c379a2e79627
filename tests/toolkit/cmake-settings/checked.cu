#include <generated.h>
#include <of_source.h>
#include <of_target.h>

#if !defined OF_FOLDER || !defined OF_DEPENDENCY || !defined OF_TARGET_OPTION || !defined NDEBUG
#error a definition of the folder, a dependency, an option or the configuration is missing
#endif
#if !defined OF_SOURCE || !defined OF_OPTION || !defined __CUDACC_RELAXED_CONSTEXPR__
#error a setting of the source is missing
#endif
#if !defined FOR_CUDA || !defined FOR_CUDA_TOO || defined FOR_C
#error the definitions are not those for CUDA
#endif
constexpr int pair[] = {PAIR};
static_assert(TILE == 32 && sizeof TEXT == 4 && pair[1] == 2 && __cplusplus >= 202002);

__global__ void checked() {}
