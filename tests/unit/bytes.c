/* Users' bytes through JSON and onto a terminal. */
#include "base/cleanup.h"
#include "base/text.h"
#include "protocol/json.h"
#include "unit.h"

static void assert_survives_the_wire(const char *bytes)
{
    auto_json json_t *sent = json_bytes(bytes);
    auto_free char *wire = json_dumps(sent, JSON_ENCODE_ANY);
    assert_non_null(wire);

    auto_json json_t *received = json_loads(wire, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    auto_free char *decoded = json_dup_bytes(received);
    assert_non_null(decoded);
    assert_string_equal(decoded, bytes);
}

static void any_bytes_survive(void **state)
{
    static const char *const tails[] = {"", "\x80", "\xbf\xbf", "\x80\x80z", "41"};

    for (int first = 1; first < 256; first++)
        for (int second = 1; second < 256; second += 3)
            for (size_t i = 0; i < ELEMENTS(tails); i++) {
                char bytes[8];
                snprintf(bytes, sizeof bytes, "%c%c%s", first, second, tails[i]);
                assert_survives_the_wire(bytes);
            }
}

static void only_invalid_bytes_are_escaped(void **state)
{
    auto_json json_t *string = json_bytes("%41 \xc3\xa9 \xff");
    auto_free char *wire = json_dumps(string, JSON_ENCODE_ANY);

    assert_string_equal(wire, "\"%41 \xc3\xa9 \\u0000ff\"");
}

static void a_bad_escape_is_refused(void **state)
{
    static const char *const wires[] = {"\"\\u0000\"", "\"\\u0000f\"", "\"\\u0000zz\"", "\"a\\u000000b\"",
                                        "7"};

    for (size_t i = 0; i < ELEMENTS(wires); i++) {
        auto_json json_t *string = json_loads(wires[i], JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
        assert_non_null(string);
        assert_null(json_dup_bytes(string));
    }
}

static void control_characters_are_shown_as_text(void **state)
{
    auto_buffer struct buffer out = {0};

    text_append_printable(&out, "\033[2J\n\xc2\x9b \xc3\xa9\xff");
    assert_string_equal(out.data, "\\x1b[2J\\x0a\\xc2\\x9b \xc3\xa9\\xff");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_bytes_survive),
        cmocka_unit_test(only_invalid_bytes_are_escaped),
        cmocka_unit_test(a_bad_escape_is_refused),
        cmocka_unit_test(control_characters_are_shown_as_text),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
