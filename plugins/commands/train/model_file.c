/* Reads a model file. It has either the sizes, or `huggingface` with optional `overrides`. */
#include "plugins/training/inputs/csv_fields.h"
#include "train.h"
#include <glib.h>

/* A config.json has no training sequence length, so the model's maximum is used, up to this. */
constexpr int MAX_DEFAULT_SEQ_LENGTH = 4096;

struct model_file {
    struct transformer_model model;
    double rope_theta, rms_norm_eps;
    uint32_t moe_token_dispatcher_type;
};

static const ds_field file_fields[] = {
    DS_FIELDS(struct model_file, model, transformer_model_fields),
    /* SysSim's keys that affect no cost, in SysSim or in desim. */
    DS_REAL(struct model_file, rope_theta, DS_OPTIONAL, "Base of the rotary angles"),
    DS_REAL(struct model_file, rms_norm_eps, DS_OPTIONAL, "Epsilon of the norms"),
    DS_CHOICE(struct model_file, moe_token_dispatcher_type, "alltoall", DS_OPTIONAL,
              "The only dispatcher that the cost model has"),
    DS_END,
};

/* Megatron's names for keys of the model file, which `overrides` may use. */
static const char *translate_megatron_key(const char *key)
{
    static const struct {
        const char *megatron_key, *model_key;
    } aliases[] = {
        {"num_moe_experts", "num_experts"},
        {"gated_linear_unit", "swiglu"},
        {"share_embeddings_and_output_weights", "tie_word_embeddings"},
        {"add_qkv_bias", "qkv_bias"},
        {"rotary_base", "rope_theta"},
        {"layernorm_epsilon", "rms_norm_eps"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(aliases); i++) {
        if (g_str_equal(key, aliases[i].megatron_key)) {
            return aliases[i].model_key;
        }
    }
    return key;
}

static bool is_huggingface_config(const ds_value *file)
{
    return ds_get(file, "model_type") || ds_get(file, "architectures") ||
           ds_get(file, "transformers_version") ||
           (ds_get(file, "num_hidden_layers") && !ds_get(file, "seq_length"));
}

/* Returns the overrides under the names of a model file, or nullptr after an error. */
static const ds_value *rename_overrides(ds_context *ctx, const ds_value *overrides)
{
    ds_value *renamed = ds_adopt(ctx, ds_new_map());

    if (ds_type_of(overrides) != DS_VALUE_MAP && ds_type_of(overrides) != DS_VALUE_NULL) {
        ds_value_refuse(overrides, ds_error_of(ctx), "overrides must be a map");
        return nullptr;
    }
    for (size_t i = 0; i < ds_length(overrides); i++) {
        const char *key = translate_megatron_key(ds_key(overrides, i));

        if (ds_get(renamed, key)) {
            ds_value_refuse(ds_item(overrides, i), ds_error_of(ctx),
                            "overrides: %s is given twice, under different names", key);
            return nullptr;
        }
        ds_put(renamed, key, ds_value_copy(ds_item(overrides, i)));
    }
    return renamed;
}

/* Turns a file that is, or names, a config.json into one that has the sizes. Returns the keys that
 * the user wrote, or nullptr after an error. */
static const ds_value *expand_huggingface(ds_context *ctx, ds_value *file)
{
    DS_AUTO ds_value *name = ds_take(file, "huggingface");
    DS_AUTO ds_value *overrides = ds_take(file, "overrides");
    const ds_value *user_keys = rename_overrides(ctx, overrides);
    const ds_value *config = nullptr;

    if (!user_keys) {
        return nullptr;
    }
    if (ds_type_of(name) != DS_VALUE_NULL && ds_length(file) > 0) {
        ds_value_refuse(ds_item(file, 0), ds_error_of(ctx),
                        "'%s' cannot be combined with huggingface; put it under overrides",
                        ds_key(file, 0));
    } else if (ds_type_of(name) != DS_VALUE_NULL) {
        config = load_huggingface_config(ctx, name);
    } else if (is_huggingface_config(file)) {
        config = ds_adopt(ctx, ds_value_copy(file));
        while (ds_length(file) > 0) {
            ds_value_free(ds_take(file, ds_key(file, ds_length(file) - 1)));
        }
    } else if (ds_length(overrides) > 0) {
        ds_value_refuse(overrides, ds_error_of(ctx), "overrides needs huggingface");
    } else {
        return ds_adopt(ctx, ds_value_copy(file));
    }
    if (!config || !convert_huggingface_config(ctx, config, user_keys, file)) {
        return nullptr;
    }
    return user_keys;
}

/* Returns a key of `keys` that has no effect on the resolved `model`, and stores its field. Returns
 * nullptr if there is none. */
static const char *find_unused_key(const struct transformer_model *model, const ds_value *keys,
                                   const ds_field **field)
{
    for (*field = transformer_model_fields; (*field)->name; (*field)++) {
        const char *reason = explain_unused_model_key(model, (*field)->name);

        for (size_t i = 0; reason && i < ds_length(keys); i++) {
            if (ds_keys_match(ds_key(keys, i), (*field)->name)) {
                return ds_key(keys, i);
            }
        }
    }
    return nullptr;
}

/* A key without effect is rejected if the user gave it a value other than its default. Otherwise it
 * is removed, and `keys` is read again. */
static bool read_keys(ds_context *ctx, ds_value *keys, const ds_value *user_keys,
                      struct transformer_model *model)
{
    for (;;) {
        struct model_file file = {};
        const ds_field *field = nullptr;

        if (!ds_fields_read(ctx, file_fields, keys, "model", &file)) {
            return false;
        }
        *model = file.model;
        const char *violation = resolve_model(ctx, &file.model);
        if (violation) {
            return ds_value_refuse(keys, ds_error_of(ctx), "%s", violation);
        }
        const char *unused_key = find_unused_key(&file.model, keys, &field);
        if (!unused_key) {
            return true;
        }
        const ds_value *value = ds_find_entry(user_keys, field->name);
        if (ds_length(value) > 0 ||
            (ds_as_text(value) && !is_default_text(field, ds_as_text(value)))) {
            return ds_value_refuse(value, ds_error_of(ctx), "model.%s: has no effect: %s",
                                   field->name, explain_unused_model_key(&file.model, field->name));
        }
        ds_value_free(ds_take(keys, unused_key));
    }
}

static void set_default_seq_length(ds_context *ctx, const char *path, ds_value *file)
{
    const char *positions = ds_as_text(ds_get(file, "max_position_embeddings"));
    uint64_t max_length = positions ? g_ascii_strtoull(positions, nullptr, 10) : 0;
    uint64_t length =
        max_length ? ds_min(max_length, MAX_DEFAULT_SEQ_LENGTH) : MAX_DEFAULT_SEQ_LENGTH;

    ds_put(file, "seq_length", ds_new_integer((int64_t)length));
    ds_note(ctx,
            "%s: a config.json does not give the training sequence length; taking %u "
            "(set --seq-length, or seq_length under overrides)",
            path, (unsigned)length);
}

bool read_model(ds_context *ctx, const char *path, uint32_t seq_length,
                struct transformer_model *model)
{
    ds_value *file = ds_adopt(ctx, read_config_or_yaml(path, ds_error_of(ctx)));

    if (!file) {
        return false;
    }
    if (ds_type_of(file) != DS_VALUE_MAP) {
        return ds_value_refuse(file, ds_error_of(ctx), "a model is a map of keys and values");
    }
    bool is_config = ds_as_text(ds_get(file, "huggingface")) || is_huggingface_config(file);
    const ds_value *user_keys = expand_huggingface(ctx, file);
    if (!user_keys) {
        return false;
    }
    if (seq_length > 0) {
        ds_put(file, "seq_length", ds_new_integer(seq_length));
    } else if (is_config && !ds_get(file, "seq_length")) {
        set_default_seq_length(ctx, path, file);
    }
    return read_keys(ctx, file, user_keys, model);
}
