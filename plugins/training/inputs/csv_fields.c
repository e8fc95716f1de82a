/* Resolves the header of a CSV table, and converts its rows to maps for ds_fields_read(). Each
 * column is a parameter under one of its names, or an annotation. Any other column could be a
 * setting that has no effect, and is rejected. */
#include "csv_fields.h"
#include <glib.h>
#include <string.h>

/* The titles of labels, of results, and of hyperparameters that do not affect the step time. */
static const char annotation_titles[] =
    "model modelname modelsize params parameters name label run runname job jobid jobname index no "
    "experiment tag tags status framework software library version commit site vendor author "
    "user owner link paper reference citation assumed quality derivation mfu hfu tflops "
    "tflopspergpu throughput tokenspersec tokenspersecond loss lr learningrate seed oom "
    "reservedgib busbw busbwgbps algbw algbwgbps";

/* A title that has one of these words is an annotation. */
static const char annotation_words[] =
    "note notes comment comments remark remarks description url date timestamp peer reported "
    "unnamed";

/* Keeps the letters and digits, in lower case. Unlike ds_keys_match(), it also drops parentheses
 * and other punctuation, so that "Step time (ms)" matches step_time_ms. */
static char *normalize_title(const char *title)
{
    char *normalized = g_ascii_strdown(title, -1);
    char *end = normalized;

    for (const char *character = normalized; *character; character++) {
        if (!g_ascii_isspace(*character) && !g_ascii_ispunct(*character)) {
            *end++ = *character;
        }
    }
    *end = '\0';
    return normalized;
}

/* Adds each of the space-separated `names`, which may be nullptr. */
static void add_names(GHashTable *titles, const char *names, const char *title)
{
    g_auto(GStrv) words = g_strsplit(names ? names : "", " ", -1);

    for (char **word = words; *word; word++) {
        g_hash_table_insert(titles, normalize_title(*word), g_strdup(title));
    }
}

static GHashTable *create_name_set(const char *names)
{
    GHashTable *set = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);

    add_names(set, names, "");
    return set;
}

const char *get_column_title(const struct column *columns, const char *key)
{
    for (; columns && columns->title; columns++) {
        if (g_strcmp0(columns->key, key) == 0) {
            return columns->title;
        }
    }
    return key;
}

/* Maps each normalized name of a column to its title. */
static GHashTable *create_title_index(const struct table_format *format)
{
    GHashTable *titles = create_name_set(nullptr);

    for (const ds_field *const *fields = format->parameters; *fields; fields++) {
        for (const ds_field *field = *fields; field->name; field++) {
            add_names(titles, field->name, get_column_title(format->columns, field->name));
        }
    }
    for (const struct column *column = format->columns; column->title; column++) {
        add_names(titles, column->title, column->title);
        add_names(titles, column->synonyms, column->title);
    }
    return titles;
}

/* Returns the column's title, or nullptr. Any name may end in "size" or "degree". */
static const char *find_title(GHashTable *titles, const char *cell)
{
    static const char *const suffixes[] = {"", "size", "degree"};
    g_autofree char *name = normalize_title(cell);
    const char *title = nullptr;

    for (size_t i = 0; !title && i < G_N_ELEMENTS(suffixes); i++) {
        if (g_str_has_suffix(name, suffixes[i])) {
            g_autofree char *stem = g_strndup(name, strlen(name) - strlen(suffixes[i]));

            title = g_hash_table_lookup(titles, stem);
        }
    }
    return title;
}

static bool is_annotation(const char *cell)
{
    g_autoptr(GHashTable) titles = create_name_set(annotation_titles);
    g_autoptr(GHashTable) words = create_name_set(annotation_words);
    g_autofree char *name = normalize_title(cell);
    g_autofree char *lower_case = g_ascii_strdown(cell, -1);
    g_auto(GStrv) cell_words = g_strsplit_set(lower_case, " _-.:()", -1);

    for (char **word = cell_words; *word; word++) {
        if (g_hash_table_contains(words, *word)) {
            return true;
        }
    }
    return *name == '\0' || g_hash_table_contains(titles, name);
}

static bool is_column_empty(const csv_table *table, uint32_t column)
{
    for (size_t i = table->header + 1; i < table->rows.count; i++) {
        if (*csv_get_cell(&table->rows.items[i], column) != '\0') {
            return false;
        }
    }
    return true;
}

static bool find_header(csv_table *table, GHashTable *titles, const char *required_title)
{
    for (table->header = 0; table->header < table->rows.count; table->header++) {
        const ds_texts *cells = &table->rows.items[table->header].cells;

        for (size_t i = 0; i < cells->count; i++) {
            if (g_strcmp0(find_title(titles, cells->items[i]), required_title) == 0) {
                return true;
            }
        }
    }
    return csv_reject_row(table, table->rows.items, "expected a header with the column '%s'",
                          required_title);
}

static bool reject_unknown_column(const csv_table *table, GHashTable *titles, const char *cell)
{
    g_autoptr(GList) values = g_hash_table_get_values(titles);
    ds_texts names = {};

    for (const GList *value = values; value; value = value->next) {
        *DS_PUSH(table->ctx, &names) = value->data;
    }
    return csv_reject_row(table, &table->rows.items[table->header],
                          "the column '%.80s' is not known (to keep an annotation, start its title "
                          "with 'note')%s",
                          cell, ds_did_you_mean(cell, names.items, names.count).text);
}

static bool resolve_titles(csv_table *table, GHashTable *titles)
{
    csv_row *header = &table->rows.items[table->header];
    g_autoptr(GHashTable) cells_by_title = create_name_set(nullptr);

    for (uint32_t i = 0; i < header->cells.count; i++) {
        const char *cell = header->cells.items[i];
        const char *title = find_title(titles, cell);

        if (!title && !is_annotation(cell) && !is_column_empty(table, i)) {
            return reject_unknown_column(table, titles, cell);
        }
        if (!title) {
            continue;
        }
        if (g_hash_table_contains(cells_by_title, title)) {
            return csv_reject_row(table, header, "the columns '%.80s' and '%.80s' both give %s",
                                  (const char *)g_hash_table_lookup(cells_by_title, title), cell,
                                  title);
        }
        if (g_str_has_suffix(title, "GBps") && strstr(cell, "Gb")) {
            return csv_reject_row(table, header,
                                  "the column '%.80s' is in gigabits; give %s, in gigabytes", cell,
                                  title);
        }
        g_hash_table_insert(cells_by_title, g_strdup(title), g_strdup(cell));
        header->cells.items[i] = ds_printf(table->ctx, "%s", title);
    }
    return true;
}

static bool check_rows(const csv_table *table)
{
    const csv_row *header = &table->rows.items[table->header];

    for (const csv_row *row = header + 1; row < table->rows.items + table->rows.count; row++) {
        if (row->cells.count > header->cells.count) {
            return csv_reject_row(table, row, "the row has %zu cells, but the header has only %zu",
                                  row->cells.count, header->cells.count);
        }
    }
    if (table->header + 1 == table->rows.count) {
        return csv_reject_row(table, header, "no row follows the header");
    }
    return true;
}

csv_table *open_table(ds_context *ctx, const char *path, const struct table_format *format)
{
    csv_table *table = csv_read_table(ctx, path);
    g_autoptr(GHashTable) titles = create_title_index(format);

    if (!table || !find_header(table, titles, format->required_title)) {
        return nullptr;
    }
    csv_remove_totals(table, table->header + 1, 0);
    if (!resolve_titles(table, titles) || !check_rows(table)) {
        return nullptr;
    }
    return table;
}

const char *get_cell_by_title(const csv_table *table, const csv_row *row, const char *title)
{
    return csv_get_cell(row, csv_find_column(table, title));
}

bool is_default_text(const ds_field *field, const char *text)
{
    ds_error ignored = {};
    bool is_enabled = true;

    if (*text == '\0') {
        return true;
    }
    if (field->type == DS_FIELD_BOOL) {
        return ds_parse_bool(text, &is_enabled, &ignored) && !is_enabled;
    }
    return field->type == DS_FIELD_COUNT &&
           g_ascii_strtod(text, nullptr) == g_ascii_strtod(field->fallback, nullptr);
}

static ds_value *parse_cell(const csv_table *table, const csv_row *row, uint32_t column,
                            ds_field_type type)
{
    uint64_t count = 0;
    double real = 0;

    if (type == DS_FIELD_COUNT || type == DS_FIELD_INTEGER ||
        (type == DS_FIELD_BOOL && g_ascii_isdigit(*csv_get_cell(row, column)))) {
        return csv_parse_integer(table, row, column, &count)
                   ? ds_new_text("%llu", (unsigned long long)count)
                   : nullptr;
    }
    if (type == DS_FIELD_REAL) {
        return csv_parse_real(table, row, column, &real) ? ds_new_real(real) : nullptr;
    }
    return ds_new_text("%s", csv_get_cell(row, column));
}

bool read_row_fields(const csv_table *table, const csv_row *row, const ds_field *fields,
                     const struct column *columns, void *object)
{
    ds_value *map = ds_adopt(table->ctx, ds_new_map());
    DS_ARRAY(ds_field) titled_fields = {};

    for (; fields->name; fields++) {
        ds_field *field = DS_PUSH(table->ctx, &titled_fields);

        *field = *fields;
        field->name = get_column_title(columns, field->name);
        uint32_t column = csv_find_column(table, field->name);
        if (*csv_get_cell(row, column) != '\0') {
            ds_value *value = parse_cell(table, row, column, field->type);

            if (!value) {
                return false;
            }
            ds_put(map, field->name, value);
        }
    }
    *DS_PUSH(table->ctx, &titled_fields) = (ds_field)DS_END;
    ds_value_locate(map, table->path, row->line);
    bool is_valid = ds_fields_read(table->ctx, titled_fields.items, map, "", object);
    ds_free(table->ctx, titled_fields.items);
    return is_valid;
}
