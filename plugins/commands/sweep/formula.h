/* Arithmetic formulas over the settings and the result of a point. */
#ifndef SWEEP_FORMULA_H
#define SWEEP_FORMULA_H

#include <desim/value.h>

/* The values that identifiers refer to. Any member may be nullptr. */
struct formula_scope {
    const ds_value *settings; /* includes the variables, as "$name" */
    const ds_value *result;
    const struct formula_scope *baseline; /* the scope of the argument of baseline() */
};

struct formula_result {
    double value; /* finite, or NaN */
    bool is_malformed;
    char undefined_name[80]; /* the first identifier without a numeric value, or "" */
};

struct formula_result evaluate_formula(const char *formula, const struct formula_scope *scope);

#endif
