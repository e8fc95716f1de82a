/* The string builder's formatter against snprintf(). */
#include "fixture.h"
#include "plugins/common/string_builder.h"

#include <inttypes.h>
#include <stdio.h>

/* The conversions from %.2s on take the slow path. */
#define FORMAT "%u\"%s\": %" PRIu64 ".%03u%s, %.2s %d%% %u"

Test(string_builder, append_format_matches_snprintf)
{
    AUTO_FIXTURE struct fixture fixture = create_fixture(nullptr);
    string_builder builder = {.ctx = fixture.ctx};
    ds_random random = {1};

    for (int i = 0; i < 2000; i++) {
        uint64_t number =
            i == 0 ? UINT64_MAX : ds_hash((uint64_t)i) >> ds_random_below(&random, 64);
        unsigned low_bits = (unsigned)number;
        size_t start = builder.length;
        char expected[128];

        snprintf(expected, sizeof expected, FORMAT, low_bits, "key", number, low_bits, "", "abc",
                 -i, 0U);
        string_append_format(&builder, FORMAT, low_bits, "key", number, low_bits, "", "abc", -i,
                             0U);
        cr_assert_str_eq(builder.text + start, expected);
        cr_assert_eq(builder.length, start + strlen(expected));
    }
}
