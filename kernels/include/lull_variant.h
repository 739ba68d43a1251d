/* What a CPU variant exports to lull-runner. Published bundles depend on this layout: it only
 * ever grows at the end, under a higher LULL_VARIANT_ABI. */
#pragma once

#define LULL_VARIANT_ABI 1
#define LULL_VARIANT_SYMBOL "lull_variant"

struct lull_launch {
    unsigned grid[3], block[3], shared_bytes;
    void **args; /* a pointer to each argument */
};

/* Runs every thread of one block. Several blocks may run at once, on different threads. */
typedef void lull_block_function(const struct lull_launch *launch, unsigned long long block);

struct lull_variant {
    unsigned abi;
    unsigned kernel_count;
    lull_block_function *const *kernels; /* in the order that the app first names them */
};

/* Runs a block with its threads in the opposite order, which must make no difference. Variants from
 * older builds lack it. */
#define LULL_BACKWARDS_SYMBOL "lull_run_backwards"

typedef void lull_backwards_function(lull_block_function *kernel, const struct lull_launch *launch,
                                     unsigned long long block);

/* With the number of a variable that the plan names, this is a pointer to it. */
#define LULL_SYMBOL_PREFIX "lull_symbol_"
