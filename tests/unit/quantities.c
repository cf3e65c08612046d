/* Durations, sizes and resource lists as people type them. */
#include "base/cleanup.h"
#include "base/clock.h"
#include "model/resource.h"
#include "unit.h"

#include <string.h>

typedef int parser(const char *text, uint64_t *ret_value, struct allot_error *err);

static void assert_reads(parser *parse, const char *text, uint64_t expected)
{
    struct allot_error err;
    uint64_t value;

    if (parse(text, &value, &err) < 0)
        fail_msg("%s", err.message);
    assert_int_equal(value, expected);
}

static void assert_all_refused(parser *parse, const char *const *texts)
{
    struct allot_error err;
    uint64_t value;

    for (; *texts; texts++) {
        assert_int_equal(parse(*texts, &value, &err), -EINVAL);
        assert_contains(err.message, *texts);
    }
}

static void durations(void **state)
{
    assert_reads(parse_duration, "90", 90 * USEC_PER_SEC);
    assert_reads(parse_duration, "500ms", 500 * USEC_PER_MSEC);
    assert_reads(parse_duration, "1.1s", 1100 * USEC_PER_MSEC);
    assert_reads(parse_duration, "8.3s", 8300 * USEC_PER_MSEC);
    assert_reads(parse_duration, "1.5H", 5400 * USEC_PER_SEC);
    assert_reads(parse_duration, " 1 h 30 min ", 5400 * USEC_PER_SEC);
    assert_reads(parse_duration, "01:30:00", 5400 * USEC_PER_SEC);
    assert_reads(parse_duration, "2days", 172800 * USEC_PER_SEC);
    assert_all_refused(parse_duration, (const char *[]){"", "h", "-1s", "1h30", "1:30", "2x", "1e3", "inf",
                                                        "1,5h", "9999d", NULL});
}

static void memory(void **state)
{
    assert_reads(parse_memory, "512", 512);
    assert_reads(parse_memory, "8Gi", 8192);
    assert_reads(parse_memory, "8 gb", 8192);
    assert_reads(parse_memory, "1.5G", 1536);
    assert_reads(parse_memory, "1Ki", 1);
    assert_reads(parse_memory, "2TiB", 2 << 20);
    assert_all_refused(parse_memory,
                       (const char *[]){"", "Gi", "-1", "8Gx", "1G1M", "1,024", "9999999T", NULL});
}

static void counts(void **state)
{
    assert_reads(parse_count, " 010 ", 10);
    assert_reads(parse_count_with_unit, "8.3M", 8300000);
    assert_all_refused(parse_count,
                       (const char *[]){"", "-1", "0.5", "0x10", "2 3", "99999999999999999999", NULL});
}

static void every_spelling_of_a_resource_is_one(void **state)
{
    struct amounts amounts = {.count = 0};
    struct allot_error err;

    assert_int_equal(amounts_parse(&amounts, "[yarn.io/GPU = 2, memory-mb=8Gi;FPGAs=1,,acme.com/x=0]", &err),
                     0);
    assert_int_equal(amounts.count, 4);
    assert_string_equal(amounts.items[0].name, "gpu");
    assert_int_equal(amounts.items[0].amount, 2);
    assert_string_equal(amounts.items[1].name, "memory");
    assert_int_equal(amounts.items[1].amount, 8192);
    assert_string_equal(amounts.items[2].name, "fpga");

    assert_int_equal(amounts_parse(&amounts, "gpus=1", &err), -EINVAL);
    assert_string_equal(err.message, "gpu is given twice");
}

static void bad_resource_lists_name_their_cause(void **state)
{
    static const char *const cases[][2] = {
        {"gpu", "NAME=AMOUNT"}, {"gpu=", "gpu: '' is not"},   {"gpu=2Gi", "'2Gi'"}, {"10x=1", "'10x'"},
        {"a b=1", "'a b'"},     {"com/acme/x=1", "com/acme"}, {"-a/x=1", "'-a/x'"},
    };

    for (size_t i = 0; i < ELEMENTS(cases); i++) {
        struct amounts amounts = {.count = 0};
        struct allot_error err;

        assert_int_equal(amounts_parse(&amounts, cases[i][0], &err), -EINVAL);
        assert_contains(err.message, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations),
        cmocka_unit_test(memory),
        cmocka_unit_test(counts),
        cmocka_unit_test(every_spelling_of_a_resource_is_one),
        cmocka_unit_test(bad_resource_lists_name_their_cause),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
