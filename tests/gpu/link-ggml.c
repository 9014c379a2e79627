// Prints a hash of what each of ggml's GPU operations computes. With an argument, only the first.
#include <stdio.h>
#include <stdlib.h>

#include "ggml-alloc.h"
#include "ggml-backend.h"
#include "ggml-cuda.h"

enum { WIDTH = 512, ROWS = 64 };

static ggml_backend_t gpu;
static struct ggml_context *context;

static struct ggml_tensor *matrix(enum ggml_type type, int rows) {
    return ggml_new_tensor_2d(context, type, WIDTH, rows);
}

static void fill(struct ggml_tensor *tensor) {
    static float values[WIDTH * ROWS], stored[WIDTH * ROWS];
    int64_t histogram[16];
    for (int i = 0; i < WIDTH * ROWS; i++) values[i] = rand() % 2001 / 1000.0f - 1;
    ggml_quantize_chunk(tensor->type, values, stored, 0, ggml_nelements(tensor), histogram);
    ggml_backend_tensor_set(tensor, stored, 0, ggml_nbytes(tensor));
}

static void run(struct ggml_tensor *result) {
    static unsigned char bytes[WIDTH * ROWS * sizeof(float)];
    struct ggml_cgraph *graph = ggml_new_graph(context);
    ggml_build_forward_expand(graph, result);
    ggml_backend_alloc_ctx_tensors(context, gpu);
    for (int i = 0; i < graph->n_leafs; i++) fill(graph->leafs[i]);
    ggml_backend_graph_compute(gpu, graph);
    ggml_backend_tensor_get(result, bytes, 0, ggml_nbytes(result));
    uint64_t hash = 0;
    for (size_t i = 0; i < ggml_nbytes(result); i++) hash = hash * 1099511628211u + bytes[i];
    printf("%s %s %016llx\n", ggml_op_desc(result), ggml_type_name(result->src[0]->type), (unsigned long long)hash);
    fflush(stdout);
    if (!hash) exit(1);
}

int main(int argc, char **argv) {
    context = ggml_init((struct ggml_init_params){.mem_size = 16 << 20, .no_alloc = true});
    gpu = ggml_backend_cuda_init(0);
    if (!gpu) return 1;
    run(ggml_silu(context, matrix(GGML_TYPE_F32, ROWS)));
    if (argc > 1) return 0;
    run(ggml_gelu(context, matrix(GGML_TYPE_F32, ROWS)));
    run(ggml_soft_max(context, matrix(GGML_TYPE_F32, ROWS)));
    run(ggml_norm(context, matrix(GGML_TYPE_F32, ROWS), 1e-5f));
    run(ggml_rms_norm(context, matrix(GGML_TYPE_F32, ROWS), 1e-5f));
    run(ggml_add(context, matrix(GGML_TYPE_F32, ROWS), matrix(GGML_TYPE_F32, 1)));
    run(ggml_mul(context, matrix(GGML_TYPE_F32, ROWS), matrix(GGML_TYPE_F32, 1)));
    const enum ggml_type types[] = {GGML_TYPE_Q4_0, GGML_TYPE_Q4_1, GGML_TYPE_Q5_0, GGML_TYPE_Q5_1, GGML_TYPE_Q8_0,
                                    GGML_TYPE_Q2_K, GGML_TYPE_Q3_K, GGML_TYPE_Q4_K, GGML_TYPE_Q5_K, GGML_TYPE_Q6_K};
    // One row, a few and many each have kernels of their own.
    for (size_t type = 0; type < sizeof types / sizeof *types; type++)
        for (int rows = 1; rows <= ROWS; rows *= 8)
            run(ggml_mul_mat(context, matrix(types[type], ROWS), matrix(GGML_TYPE_F32, rows)));
    return 0;
}
