/* The MessagePack reader and writer. */
#include "value_internal.h"

#include <msgpack.h>
#include <string.h>

static int append_bytes(void *out, const char *bytes, size_t size)
{
    g_string_append_len(out, bytes, (gssize)size);
    return 0;
}

static void pack_text(msgpack_packer *packer, const char *text)
{
    g_autofree char *valid = g_str_is_ascii(text) ? nullptr : g_utf8_make_valid(text, -1);

    text = valid ? valid : text;
    msgpack_pack_str_with_body(packer, text, strlen(text));
}

static void pack_value(msgpack_packer *packer, const ds_value *value)
{
    switch (ds_type_of(value)) {
    case DS_VALUE_NULL:
        msgpack_pack_nil(packer);
        break;
    case DS_VALUE_BOOL:
        if (ds_as_integer(value)) {
            msgpack_pack_true(packer);
        } else {
            msgpack_pack_false(packer);
        }
        break;
    case DS_VALUE_INTEGER:
        msgpack_pack_int64(packer, ds_as_integer(value));
        break;
    case DS_VALUE_REAL:
        msgpack_pack_double(packer, ds_as_real(value));
        break;
    case DS_VALUE_TEXT:
        pack_text(packer, ds_as_text(value));
        break;
    case DS_VALUE_LIST:
        msgpack_pack_array(packer, ds_length(value));
        break;
    case DS_VALUE_MAP:
        msgpack_pack_map(packer, ds_length(value));
        break;
    }
    for (size_t i = 0; i < ds_length(value); i++) {
        if (ds_key(value, i)) {
            pack_text(packer, ds_key(value, i));
        }
        pack_value(packer, ds_item(value, i));
    }
}

void write_msgpack(GString *out, const ds_value *value)
{
    msgpack_packer packer;

    msgpack_packer_init(&packer, out, append_bytes);
    pack_value(&packer, value);
}

static ds_value *convert_object(const msgpack_object *object)
{
    ds_value *container = nullptr;

    switch (object->type) {
    case MSGPACK_OBJECT_BOOLEAN:
        return ds_new_bool(object->via.boolean);
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        return object->via.u64 > INT64_MAX ? ds_new_real((double)object->via.u64)
                                           : ds_new_integer(object->via.i64);
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        return ds_new_integer(object->via.i64);
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        return ds_new_real(object->via.f64);
    case MSGPACK_OBJECT_STR: {
        g_autofree char *text = g_strndup(object->via.str.ptr, object->via.str.size);
        return ds_new_text("%s", text ? text : "");
    }
    case MSGPACK_OBJECT_ARRAY:
        container = ds_new_list();
        for (uint32_t i = 0; i < object->via.array.size; i++) {
            ds_append(container, convert_object(&object->via.array.ptr[i]));
        }
        return container;
    case MSGPACK_OBJECT_MAP:
        container = ds_new_map();
        for (uint32_t i = 0; i < object->via.map.size; i++) {
            const msgpack_object_kv *pair = &object->via.map.ptr[i];
            DS_AUTO ds_value *key = convert_object(&pair->key);

            ds_put(container, ds_as_text(key) ? ds_as_text(key) : "", convert_object(&pair->val));
        }
        return container;
    default:
        return ds_new_null();
    }
}

/* The layout of the formats 0xc0 to 0xdf of the MessagePack specification. */
static const struct header_layout {
    uint8_t length_bytes;     /* of the length field that follows the format byte */
    uint8_t fixed_bytes;      /* further bytes, whatever the length */
    uint8_t objects_per_unit; /* the length counts bytes (0), array items (1) or map entries (2) */
} header_layouts[32] = {
    /* clang-format off */
    [0x04] = {1, 0, 0}, {2, 0, 0}, {4, 0, 0},               /* bin */
    {1, 1, 0}, {2, 1, 0}, {4, 1, 0},                        /* ext */
    {0, 4, 0}, {0, 8, 0},                                   /* float */
    {0, 1, 0}, {0, 2, 0}, {0, 4, 0}, {0, 8, 0},             /* uint */
    {0, 1, 0}, {0, 2, 0}, {0, 4, 0}, {0, 8, 0},             /* int */
    {0, 2, 0}, {0, 3, 0}, {0, 5, 0}, {0, 9, 0}, {0, 17, 0}, /* fixext */
    {1, 0, 0}, {2, 0, 0}, {4, 0, 0},                        /* str */
    {2, 0, 1}, {4, 0, 1}, {2, 0, 2}, {4, 0, 2},             /* array, map */
    /* clang-format on */
};

/* msgpack-c allocates whatever size a header declares, so check first that the data is present. */
static bool is_object_complete(const uint8_t *bytes, size_t size, size_t offset)
{
    for (uint64_t pending_count = 1; pending_count > 0; pending_count--) {
        if (offset >= size) {
            return false;
        }
        unsigned format = bytes[offset++];

        if (format >= 0xc0 && format < 0xe0) {
            const struct header_layout *layout = &header_layouts[format - 0xc0];
            uint64_t length = 0;

            for (unsigned i = 0; i < layout->length_bytes; i++, offset++) {
                length = length << 8 | (offset < size ? bytes[offset] : 0);
            }
            pending_count += length * layout->objects_per_unit;
            offset += layout->fixed_bytes + (layout->objects_per_unit > 0 ? 0 : length);
        } else if (format >= 0xa0 && format < 0xc0) { /* fixstr */
            offset += format - 0xa0;
        } else if (format >= 0x90 && format < 0xa0) { /* fixarray */
            pending_count += format - 0x90;
        } else if (format >= 0x80 && format < 0x90) { /* fixmap */
            pending_count += 2 * (uint64_t)(format - 0x80);
        }
    }
    return offset <= size;
}

ds_value *ds_msgpack_parse(const char *data, size_t size, size_t *offset, ds_error *error)
{
    msgpack_unpacked unpacked;
    size_t end = *offset;
    ds_value *value = nullptr;

    msgpack_unpacked_init(&unpacked);
    if (is_object_complete((const uint8_t *)data, size, end) &&
        msgpack_unpack_next(&unpacked, data, size, &end) == MSGPACK_UNPACK_SUCCESS) {
        value = convert_object(&unpacked.data);
        *offset = end;
    } else {
        ds_error_set(error, DS_BAD_INPUT, "the MessagePack at byte %zu is truncated or damaged",
                     *offset);
    }
    msgpack_unpacked_destroy(&unpacked);
    return value;
}
