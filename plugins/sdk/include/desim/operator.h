/* Operators: compute kernels described by their FLOPs and bytes, as a roofline model needs them. */
#ifndef DESIM_OPERATOR_H
#define DESIM_OPERATOR_H

#include <stdint.h>

/* Selects the peak rate and the efficiency that apply to an operator's FLOPs. */
typedef enum ds_operator_kind {
    DS_OPERATOR_MATRIX,    /* a GEMM */
    DS_OPERATOR_ATTENTION, /* a fused attention kernel, which does not store the scores */
    DS_OPERATOR_VECTOR,    /* element-wise operations and reductions */
} ds_operator_kind;

/* ABI: frozen, because it is an array element. New attributes go into parallel arrays of ds_work.
 */
typedef struct ds_operator {
    const char *name; /* may be nullptr */
    ds_operator_kind kind;
    uint32_t bits;  /* the width of a GEMM's operands; 0 means 16 */
    double flops;   /* a multiply-accumulate counts as two */
    double bytes;   /* read from and written to device memory */
    double m, k, n; /* the GEMM's shape, m x k by k x n, which sets its efficiency; 0 if unknown */
    double kernels; /* the number of kernel launches that `flops` and `bytes` cover; may be 0 */
} ds_operator;

#endif
