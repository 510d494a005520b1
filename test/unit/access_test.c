#include "deliver/access.h"

#include <string.h>

#include "base/text.h"
#include "net/base64.h"
#include "support/made_batch.h"

#define BYTES(literal) literal, sizeof(literal) - 1

/* The headers, each followed by "|", or the error. */
static void assert_file_gives(enum access_option option, const char *bytes, size_t size, const char *expected)
{
    char *folder = test_folder_new();
    char *path = text_format("%s/saved", folder);
    made_file(folder, "saved", bytes, size);
    struct access_options options = {0};
    options.values[option] = (struct access_values){(const char *const *)&path, 1};
    struct error error;
    struct access *access = access_new(&options, &(struct endpoint){.backend = backends[0]}, 1, &error);
    if (access) {
        char joined[256] = "";
        size_t count;
        const char *const *headers = access_headers(access, &count);
        for (size_t i = 0; i < count; i++)
            stpcpy(stpcpy(joined + strlen(joined), headers[i]), "|");
        assert_string_equal(joined, expected);
    } else {
        assert_string_equal(strstr(error.text, "saved: ") + strlen("saved: "), expected);
    }
    access_free(access);
    free(path);
    test_folder_remove(folder);
}

static void a_token_reads_the_same_however_it_was_saved(void **state UNUSED)
{
    const char *expected = "Authorization: Bearer a.b=|";
    assert_file_gives(ACCESS_TOKEN_FILE, BYTES("a.b="), expected);
    assert_file_gives(ACCESS_TOKEN_FILE, BYTES("\n \ta.b= \r\n\r\n"), expected);
    assert_file_gives(ACCESS_TOKEN_FILE,
                      BYTES("\xef\xbb\xbf"
                            "a.b=\r\n"),
                      expected);
    assert_file_gives(ACCESS_TOKEN_FILE,
                      BYTES("\xff\xfe"
                            "a\0.\0b\0=\0\r\0\n\0"),
                      expected);
    assert_file_gives(ACCESS_TOKEN_FILE, BYTES("\xfe\xff\0a\0.\0b\0="), expected);
    assert_file_gives(ACCESS_TOKEN_FILE, BYTES("bearer a.b=\n"), expected);
}

static void a_file_that_is_not_one_token_is_refused(void **state UNUSED)
{
    const char *odd = "it contains a space, a quote or a character outside ASCII";
    assert_file_gives(ACCESS_TOKEN_FILE, BYTES("\n"), "it is empty");
    assert_file_gives(ACCESS_TOKEN_FILE, BYTES("a\nb\n"), "it has more than one line");
    assert_file_gives(ACCESS_TOKEN_FILE, BYTES("a\0b"), "it is not text");
    assert_file_gives(ACCESS_TOKEN_FILE, BYTES("\"abc\""), odd);
    assert_file_gives(ACCESS_TOKEN_FILE, BYTES("abc\xc2\xa0"), odd);
}

static void a_header_file_may_have_comments_blank_lines_and_any_line_ends(void **state UNUSED)
{
    assert_file_gives(ACCESS_HEADER_FILE, BYTES("# ours\r\n  A:1 \r\n\r\nB:\t2: 3\rC: 4"), "A: 1|B: 2: 3|C: 4|");
    assert_file_gives(ACCESS_HEADER_FILE, BYTES("A: 1\nB=2\n"), "header 2: a header is written \"Name: value\"");
    assert_file_gives(ACCESS_HEADER_FILE, BYTES("A: 1\na: 2\n"), "header 2: the header a is already set");
    assert_file_gives(ACCESS_HEADER_FILE, BYTES("# none\n"), "it holds no header");
}

static void a_secret_is_hidden_also_when_it_is_cut_short_or_escaped(void **state UNUSED)
{
    struct access_options options = {0};
    options.values[ACCESS_TOKEN] = (struct access_values){(const char *[]){"0123456789/abcdefghij"}, 1};
    options.values[ACCESS_TENANT] = (struct access_values){(const char *[]){"team-blue"}, 1};
    struct access *access = access_new(&options, &(struct endpoint){.backend = backends[0]}, 1, NULL);
    char text[] = "team-blue: 0123456789%2Fabcdefghij, or 012345678";
    access_redact(access, text);
    assert_string_equal(text, "team-blue: **********%2F**********, or *********");
    access_free(access);
}

static void base64_gives_the_vectors_of_rfc_4648(void **state UNUSED)
{
    static const char *const vectors[] = {"", "Zg==", "Zm8=", "Zm9v", "Zm9vYg==", "Zm9vYmE=", "Zm9vYmFy"};
    for (size_t size = 0; size < ARRAY_LENGTH(vectors); size++) {
        char *encoded = base64_encode("foobar", size);
        assert_string_equal(encoded, vectors[size]);
        free(encoded);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_token_reads_the_same_however_it_was_saved),
        cmocka_unit_test(a_file_that_is_not_one_token_is_refused),
        cmocka_unit_test(a_header_file_may_have_comments_blank_lines_and_any_line_ends),
        cmocka_unit_test(a_secret_is_hidden_also_when_it_is_cut_short_or_escaped),
        cmocka_unit_test(base64_gives_the_vectors_of_rfc_4648),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
