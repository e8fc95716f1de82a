/* The shapes of neural network layers, for accelerators that map them to hardware. */
#ifndef DESIM_LAYER_H
#define DESIM_LAYER_H

#include <desim/units.h>

/* One spatial axis of a convolution; all members are in pixels. ABI: frozen. */
typedef struct ds_slide {
    uint32_t input, filter, stride;
    uint32_t pad_before, pad_after;
} ds_slide;

/* A grouped convolution of one sample. A depthwise layer has as many groups as channels. A GEMM
 * of M x K by K x N is a 1 x 1 convolution over M rows, with K channels and N filters.
 * ABI: new members are taken from `reserved`, which must be zero. */
typedef struct ds_layer {
    const char *name;
    ds_slide y, x;
    uint32_t channels, filters, groups;
    uint64_t reserved[4];
} ds_layer;

typedef enum ds_pass_kind {
    DS_PASS_FORWARD,
    DS_PASS_INPUT_GRADIENT,
    DS_PASS_WEIGHT_GRADIENT,
} ds_pass_kind;

/* ABI: new members are taken from `reserved`, which must be zero. */
typedef struct ds_layer_pass {
    const ds_layer *layer; /* must have passed ds_layer_check() */
    ds_pass_kind pass;
    uint32_t samples; /* the batch size */
    uint64_t reserved[2];
} ds_layer_pass;

/* The shape of a GEMM: m x k by k x n. ABI: frozen. */
typedef struct ds_product {
    uint64_t m, k, n;
} ds_product;

/* Rejects an invalid shape, and one whose counts could overflow. The caller adds the source
 * location to `error`. */
bool ds_layer_check(const ds_layer *layer, ds_error *error);

/* The output size: floor((padded input - filter) / stride) + 1. */
uint64_t ds_slide_outputs(const ds_slide *axis);

/* The number of input pixels, excluding padding, that at least one filter window covers. */
uint64_t ds_slide_covered(const ds_slide *axis);

/* The number of weights. */
uint64_t ds_layer_parameters(const ds_layer *layer);

/* The multiply-accumulates (MACs) of one sample, which are the same for every pass. */
uint64_t ds_layer_macs(const ds_layer *layer);

/* The im2col GEMM of `pass` for one group of one sample. The input gradient of a strided layer also
 * multiplies the zeros inserted between outputs, so m * k * n may exceed the group's MACs. */
ds_product ds_pass_product(const ds_layer *layer, ds_pass_kind pass);

const char *ds_pass_name(ds_pass_kind pass);

#endif
