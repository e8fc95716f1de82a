/* The CSV reader, against random tables that the test writes in random dialects. */
#include "fixture.h"
#include "plugins/common/csv_table.h"

#include <glib.h>
#include <unistd.h>

enum { TABLE_COUNT = 300, MAX_ROWS = 6 };
enum { LABEL, INTEGER, REAL, COLUMN_COUNT };

struct dialect {
    char separator, decimal_mark;
    const char *line_ending;
    bool quotes_all_cells;
};

struct record {
    const char *label;
    uint32_t integer, quarters; /* the real number is quarters / 4, which is exact */
    uint32_t line;
};

struct writer {
    struct dialect dialect;
    GString *text;
    uint32_t line;
};

#define CHOOSE(random, array) (array)[ds_random_below(random, G_N_ELEMENTS(array))]

static void end_line(struct writer *writer, const char *text)
{
    g_string_append_printf(writer->text, "%s%s", text, writer->dialect.line_ending);
    writer->line++;
}

/* Quotes as in RFC 4180. */
static void write_row(struct writer *writer, const char *const cells[static COLUMN_COUNT])
{
    for (int i = 0; i < COLUMN_COUNT; i++) {
        g_autoptr(GString) cell = g_string_new(cells[i]);

        if (writer->dialect.quotes_all_cells || strchr(cells[i], writer->dialect.separator) ||
            strpbrk(cells[i], "\"\n")) {
            g_string_replace(cell, "\"", "\"\"", 0);
            g_string_append_c(g_string_prepend_c(cell, '"'), '"');
        }
        if (strchr(cells[i], '\n')) {
            writer->line++;
        }
        if (i > 0) {
            g_string_append_c(writer->text, writer->dialect.separator);
        }
        g_string_append(writer->text, cell->str);
    }
    end_line(writer, "");
}

/* Writes a table in a random dialect, and returns its contents in `records`. */
static char *generate_table(ds_random *random, struct record *records, uint32_t record_count)
{
    static const char separators[] = {',', ';', '\t'}, decimal_marks[] = {'.', ','};
    static const char *const line_endings[] = {"\n", "\r\n", "\r"};
    static const char *const labels[] = {"conv 1", "a,b",       "a;b",  "a \"b\"", "a\n# b",
                                         "",       "caf\u00e9", "#N/A", "#REF!",   "#DIV/0!"};
    struct writer writer = {.text = g_string_new(ds_random_below(random, 2) ? "\ufeff" : ""),
                            .line = 1};

    writer.dialect.separator = CHOOSE(random, separators);
    writer.dialect.decimal_mark = CHOOSE(random, decimal_marks);
    writer.dialect.line_ending = CHOOSE(random, line_endings);
    writer.dialect.quotes_all_cells = ds_random_below(random, 2);
    if (ds_random_below(random, 2)) {
        end_line(&writer, "Results of the run");
    }
    write_row(&writer, (const char *[]){"Layer Name", "COUNT", "time-ms"});
    for (struct record *record = records; record < records + record_count; record++) {
        switch (ds_random_below(random, 6)) {
        case 0:
            end_line(&writer, "");
            break;
        case 1:
            end_line(&writer, "#conv,1;\"2");
            break;
        case 2:
            write_row(&writer, (const char *[]){"", "", ""});
            break;
        default:
            break;
        }
        record->label = CHOOSE(random, labels);
        record->integer = ds_random_below(random, 100000);
        record->quarters = ds_random_below(random, 100000);
        record->line = writer.line;
        g_autofree char *integer = g_strdup_printf("%u", record->integer);
        g_autofree char *real =
            g_strdup_printf("%u%c%02u", record->quarters / 4, writer.dialect.decimal_mark,
                            record->quarters % 4 * 25);

        write_row(&writer, (const char *[]){record->label, integer, real});
    }
    return g_string_free(writer.text, FALSE);
}

static csv_table *read_text(ds_context *ctx, const char *text)
{
    g_autofree char *path = nullptr;
    int descriptor = g_file_open_tmp("desim-XXXXXX.csv", &path, nullptr);

    cr_assert_eq(write(descriptor, text, strlen(text)), (ssize_t)strlen(text));
    close(descriptor);
    csv_table *table = csv_read_table(ctx, path);

    unlink(path);
    cr_assert_not_null(table, "%s", text);
    return table;
}

Test(csv, every_dialect_gives_the_written_cells_and_line_numbers)
{
    AUTO_FIXTURE struct fixture fixture = create_fixture(nullptr);
    ds_random random = {1};

    for (int i = 0; i < TABLE_COUNT; i++) {
        struct record records[MAX_ROWS];
        uint32_t record_count = 1 + ds_random_below(&random, MAX_ROWS);
        g_autofree char *text = generate_table(&random, records, record_count);
        csv_table *table = read_text(fixture.ctx, text);

        cr_assert(csv_find_header(table, "layer_name"), "%s", text);
        cr_assert_eq(csv_find_column(table, "time_ms"), REAL, "%s", text);
        cr_assert_eq(table->rows.count, table->header + 1 + record_count, "%s", text);
        for (uint32_t j = 0; j < record_count; j++) {
            const csv_row *row = &table->rows.items[table->header + 1 + j];
            uint64_t integer = 0;
            double real = 0;

            cr_assert(csv_parse_integer(table, row, INTEGER, &integer), "%s", text);
            cr_assert(csv_parse_real(table, row, REAL, &real), "%s", text);
            cr_assert_eq(integer, records[j].integer, "%s", text);
            cr_assert_eq(real, records[j].quarters / 4.0, "%s", text);
            cr_assert_eq(row->line, records[j].line, "%s", text);
            cr_assert_str_eq(csv_get_cell(row, LABEL), records[j].label);
        }
    }
}

Test(csv, number_is_parsed_only_if_unambiguous)
{
    static const struct {
        const char *row; /* the first cell is parsed */
        double expected;
        const char *expected_error;
    } cases[] = {
        {"1.234,2", .expected = 1.234},
        {"1,234;0,5", .expected = 1.234},
        {"1.234;0.5", .expected = 1.234},
        {"0,125;2", .expected = 0.125},
        {"1.234,5;2", .expected = 1234.5},
        {"\"1,234,567\",2", .expected = 1234567},
        {"1'234;2", .expected = 1234},
        {"\"1,234\",2", .expected_error = ":1: column 1: '1,234' could have a decimal mark"},
        {"1,234;2", .expected_error = "thousands separator"},
        {"1.234;2", .expected_error = "thousands separator"},
        {"1.234;0,5", .expected_error = "thousands separator"},
        {"1,234;0,5;0.5", .expected_error = "thousands separator"},
        {"1,23,456;2", .expected_error = "is not a number"},
        {"#N/A,2", .expected_error = "'#N/A' is not a number"},
        {"\uff11\uff12,2", .expected_error = "not ASCII"},
        {"1\u00a0234,2", .expected_error = "not ASCII"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        AUTO_FIXTURE struct fixture fixture = create_fixture(nullptr);
        csv_table *table = read_text(fixture.ctx, cases[i].row);
        double value = 0;
        bool is_valid = csv_parse_real(table, table->rows.items, 0, &value);

        cr_assert_eq(is_valid, cases[i].expected_error == nullptr, "%s", cases[i].row);
        if (is_valid) {
            cr_assert_eq(value, cases[i].expected, "%s", cases[i].row);
        } else {
            cr_assert_not_null(strstr(ds_error_of(fixture.ctx)->message, cases[i].expected_error),
                               "%s", cases[i].row);
        }
    }
}
