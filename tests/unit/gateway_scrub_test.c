#include "net-gateway/secrets/basic.h"
#include "net-gateway/secrets/frames.h"
#include "net-gateway/secrets/messages.h"
#include "tests/unit/check.h"

#define SECRET "open-sesame-0123456789"
#define STARS "**********************"

static void free_scrubber(struct scrubber **scrubber)
{
    scrubber_free(*scrubber);
}
#define cleanup_scrubber CLEANUP(free_scrubber)

static struct scrubber *scrubber_of(const char *first, const char *second)
{
    struct secret_value items[] = {{0, true, first, "", ""}, {1, false, second, "", ""}};
    return scrubber_new((struct secret_values){items, COUNT_OF(items)});
}

static void check_scrubbed(const char *secret, const char *text, const char *expected)
{
    cleanup_arena struct arena arena = {0};
    cleanup_scrubber struct scrubber *scrubber = scrubber_of(secret, "");
    CHECK_STRING(scrub_string(scrubber, text, &arena), expected);
}

static void check_gone(const char *secret, const char *spelling)
{
    cleanup_arena struct arena arena = {0};
    char *expected = arena_printf(&arena, "<%s>", spelling);
    memset(expected + 1, '*', strlen(spelling));
    check_scrubbed(secret, arena_printf(&arena, "<%s>", spelling), expected);
}

TEST(no_values_need_no_scrubber)
{
    CHECK(!scrubber_new((struct secret_values){0}));
}

TEST(a_secret_becomes_asterisks_and_its_start_alone_stays)
{
    check_scrubbed(SECRET, SECRET " and " SECRET, STARS " and " STARS);
    check_scrubbed(SECRET, "open-sesame-012345678", "open-sesame-012345678");
    check_scrubbed("x", "axbx", "a*b*");
}

TEST(overlapping_secrets_are_all_covered)
{
    check_scrubbed("abab", "xabababax", "x******ax");
    cleanup_arena struct arena arena = {0};
    cleanup_scrubber struct scrubber *scrubber = scrubber_of("abcdef", "defghi");
    CHECK_STRING(scrub_string(scrubber, "-abcdefghi-", &arena), "-*********-");
}

TEST(any_choice_of_escapes_is_known)
{
    const char *secret = "a/b+c=d \"e";
    check_gone(secret, "a%2Fb%2Bc%3Dd%20%22e");
    check_gone(secret, "a%2fb%2bc%3dd+%22e");
    check_gone(secret, "a/b%2Bc%3Dd%20%22e");
    check_gone(secret, "a\\/b+c=d \\\"e");
    check_gone(secret, "a/b\\u002Bc\\u003dd \\u0022e");
    check_gone("/50%\\x", "%2F50%25%5Cx");
    check_gone("/50%\\x", "%2f50%25%5cx");
    check_gone("/50%\\x", "\\/50%\\\\x");
}

TEST(base64_is_known_at_each_alignment_in_both_alphabets)
{
    const char *secret = "pass>>>???word~~~";
    cleanup_scrubber struct scrubber *scrubber = scrubber_of(secret, "");
    for (int round = 0; round < 6; round++) {
        cleanup_arena struct arena arena = {0};
        cleanup_buffer struct buffer text = {0};
        base64_add(&text,
                   span_of(arena_printf(&arena, "%.*s%s:end", 3 + round, "username", secret)));
        for (char *at = text.data; round >= 3 && (at = strpbrk(at, "+/"));)
            *at = *at == '+' ? '-' : '_';
        const char *scrubbed = scrub_string(scrubber, text.data, &arena);
        CHECK(starts_with(scrubbed, "dXNl"));
        CHECK(strspn(strchrnul(scrubbed, '*'), "*") >= strlen(secret) * 4 / 3 - 1);
    }
    check_scrubbed("abc", "YWJj", "YWJj"); /* too short to tell from chance */
}

TEST(all_three_parts_of_an_aws_key_are_scrubbed)
{
    cleanup_arena struct arena arena = {0};
    struct secret_value value = {0, true, "the-key", "the-id", "the-session"};
    cleanup_scrubber struct scrubber *scrubber = scrubber_new((struct secret_values){&value, 1});
    scrubber_add(scrubber, SPAN("more"));
    CHECK_STRING(scrub_string(scrubber, "the-key the-id the-session more", &arena),
                 "******* ****** *********** ****");
}

TEST(what_is_held_back_does_not_tell_a_right_guess_from_a_wrong_one)
{
    static const char *const guesses[] = {"line\nopen-ses", "line\nopen-sez", "line\nanything"};
    for (size_t i = 0; i < COUNT_OF(guesses); i++) {
        cleanup_scrubber struct scrubber *scrubber = scrubber_of(SECRET, "");
        cleanup_buffer struct buffer out = {0};
        scrub_piece(scrubber, span_of(guesses[i]), &out);
        CHECK_STRING(out.data, "line\n");
    }
}

TEST(in_a_pause_three_bytes_of_a_start_pass_and_four_wait)
{
    cleanup_scrubber struct scrubber *scrubber = scrubber_of(SECRET, "");
    cleanup_buffer struct buffer out = {0};
    scrub_piece(scrubber, SPAN("1 ope"), &out);
    scrub_pause(scrubber, &out);
    CHECK_STRING(out.data, "1 ope");
    scrub_piece(scrubber, SPAN("n-sesame-0123456789 2 open"), &out);
    scrub_pause(scrubber, &out);
    CHECK_STRING(out.data, "1 ope******************* 2 ");
    scrub_finish(scrubber, &out);
    scrub_piece(scrubber, SPAN("-sesame-0123456789."), &out);
    scrub_finish(scrubber, &out);
    CHECK_STRING(out.data, "1 ope******************* 2 open-sesame-0123456789.");
}

TEST(each_grpc_message_passes_once_it_is_whole)
{
    struct span input = SPAN("\0\0\0\0\x16" SECRET "\0\0\0\0\0\0\0\0\0\x04open");
    for (size_t split = 0; split <= input.size; split++) {
        cleanup_scrubber struct scrubber *scrubber = scrubber_of(SECRET, "");
        cleanup_buffer struct buffer out = {0};
        struct message_position position = {0};
        CHECK(messages_scrub(&position, scrubber, (struct span){input.data, split}, &out));
        CHECK(messages_scrub(&position, scrubber, span_after(input, split), &out));
        CHECK(
            span_equal(buffer_span(&out), SPAN("\0\0\0\0\x16" STARS "\0\0\0\0\0\0\0\0\0\x04open")));
        CHECK(!messages_scrub(&position, scrubber, SPAN("\1"), &out));
    }
}

static const char *random_word(uint64_t *seed, const char *alphabet, struct arena *arena)
{
    size_t size = 1 + check_random(seed, check_random(seed, 2) ? 8 : 50);
    char *word = arena_new(arena, char, size + 1);
    for (size_t i = 0; i < size; i++)
        word[i] = alphabet[check_random(seed, strlen(alphabet))];
    return word;
}

/* Whole and cut secrets, with stray letters between them. */
static void add_random_text(struct buffer *text, uint64_t *seed, const char *const secrets[2],
                            bool escapes)
{
    for (int parts = 0; parts < 8; parts++) {
        const char *secret = secrets[check_random(seed, 2)];
        size_t size = check_random(seed, 2) ? strlen(secret) : check_random(seed, strlen(secret));
        for (size_t i = 0; i < size; i++) {
            static const char *const slashes[] = {"/", "%2F", "\\/", "\\u002f"};
            if (escapes && secret[i] == '/')
                buffer_add_string(text, slashes[check_random(seed, COUNT_OF(slashes))]);
            else
                buffer_add_char(text, secret[i]);
        }
        buffer_add(text, "ab-", check_random(seed, 4));
    }
}

TEST(the_search_finds_what_a_plain_one_does)
{
    uint64_t seed = 1;
    for (int round = 0; round < 3000; round++) {
        cleanup_arena struct arena arena = {0};
        const char *alphabet = round % 2 ? "ab" : "abcdefgh/";
        const char *secrets[] = {random_word(&seed, alphabet, &arena),
                                 random_word(&seed, alphabet, &arena)};
        cleanup_buffer struct buffer text = {0};
        add_random_text(&text, &seed, secrets, false);
        char *expected = arena_span(&arena, buffer_span(&text));
        for (size_t i = 0; i < 2 * text.size; i++) {
            if (starts_with(text.data + i / 2, secrets[i % 2]))
                memset(expected + i / 2, '*', strlen(secrets[i % 2]));
        }
        cleanup_scrubber struct scrubber *scrubber = scrubber_of(secrets[0], secrets[1]);
        CHECK_STRING(scrub_string(scrubber, buffer_string(&text), &arena), expected);
    }
}

TEST(any_split_gives_the_result_of_the_whole_text)
{
    uint64_t seed = 2;
    for (int round = 0; round < 6000; round++) {
        cleanup_arena struct arena arena = {0};
        const char *alphabet = round % 3 ? "ab/" : "abcdefgh/%\\";
        const char *secrets[] = {random_word(&seed, alphabet, &arena),
                                 random_word(&seed, alphabet, &arena)};
        cleanup_buffer struct buffer text = {0}, out = {0};
        add_random_text(&text, &seed, secrets, true);
        cleanup_scrubber struct scrubber *scrubber = scrubber_of(secrets[0], secrets[1]);
        const char *whole = scrub_string(scrubber, buffer_string(&text), &arena);

        bool exact = round % 2;
        for (size_t at = 0, size; at < text.size; at += size) {
            size = 1 + check_random(&seed, check_random(&seed, 4) ? 1 + (text.size - at) / 9
                                                                  : text.size - at);
            scrub_piece(scrubber, (struct span){text.data + at, size}, &out);
            if (!exact)
                scrub_pause(scrubber, &out);
            /* Only the last three bytes of a piece may go out before they are known. */
            for (size_t i = at + size > 3 ? at + size - 3 : 0; !exact && i < out.size; i++)
                out.data[i] = out.data[i] == text.data[i] ? whole[i] : out.data[i];
        }
        scrub_finish(scrubber, &out);
        CHECK_STRING(buffer_string(&out), whole);
    }
}

/* Feeds `input` in pieces of `step` bytes. */
static bool pass_frames(struct span input, size_t step, struct buffer *out, struct error *err)
{
    cleanup_scrubber struct scrubber *scrubber = scrubber_of(SECRET, "");
    struct frame_scrubber *frames = frame_scrubber_new(scrubber);
    bool ok = true;
    for (size_t at = 0; ok && at < input.size; at += step) {
        size_t size = step < input.size - at ? step : input.size - at;
        ok = frames_scrub(frames, (struct span){input.data + at, size}, out, err);
    }
    frame_scrubber_free(frames);
    return ok;
}

static void check_frames(struct span input, size_t step, struct span expected)
{
    cleanup_buffer struct buffer out = {0};
    struct error err;
    CHECK_OK(pass_frames(input, step, &out, &err), err);
    CHECK(span_equal(buffer_span(&out), expected));
}

TEST(whole_frames_keep_their_framing_however_they_arrive)
{
    for (size_t step = 1; step < 70; step++)
        check_frames(SPAN("\x81\x16" SECRET "\x82\x00\x81\x04open\x88\x18\x03\xe8" SECRET), step,
                     SPAN("\x81\x16" STARS "\x82\x00\x81\x04open\x88\x18\x03\xe8" STARS));
}

TEST(long_frames_keep_their_framing)
{
    const struct {
        struct span head;
        size_t size;
    } frames[] = {
        {SPAN("\x82\x7e\x00\x7e"), 126},
        {SPAN("\x82\x7e\xff\xff"), 65535},
        {SPAN("\x82\x7f\0\0\0\0\0\x20\0\0"), 2 << 20},
    };
    for (size_t i = 0; i < COUNT_OF(frames); i++) {
        cleanup_buffer struct buffer input = {0}, expected = {0};
        buffer_add(&input, frames[i].head.data, frames[i].head.size);
        buffer_add(&expected, input.data, input.size);
        buffer_printf(&input, "%*s", (int)frames[i].size, SECRET);
        buffer_printf(&expected, "%*s", (int)frames[i].size, STARS);
        check_frames(buffer_span(&input), 4099, buffer_span(&expected));
    }
}

TEST(a_secret_is_followed_across_fragments_and_past_a_ping)
{
    check_frames(SPAN("\x01\x04> op\x89\x16" SECRET "\x00\x03"
                      "en-\x80\x11sesame-0123456789"),
                 100, SPAN("\x89\x16" STARS "\x81\x18> " STARS));
    check_frames(SPAN("\x01\x04>\nop\x80\x02"
                      "en"),
                 100, SPAN("\x01\x02>\n\x80\x04open"));
    check_frames(SPAN("\x02\x04open\x00\x00\x80\x00\x81\x01!"), 100, SPAN("\x82\x04open\x81\x01!"));
}

TEST(frames_that_cannot_be_followed_fail)
{
    const struct {
        struct span input;
        const char *message;
    } cases[] = {
        {SPAN("\x81\x81"), "masked"},
        {SPAN("\xc1\x01"), "extension"},
        {SPAN("\x83\x00"), "unknown kind"},
        {SPAN("\x8b\x00"), "unknown kind"},
        {SPAN("\x09\x00"), "control frame"},
        {SPAN("\x89\x7e\x00\x7e"), "control frame"},
        {SPAN("\x80\x00"), "continues no message"},
        {SPAN("\x01\x00\x81\x00"), "within another"},
        {SPAN("\x82\x7f\x80\0\0\0\0\0\0\0"), "impossible length"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cleanup_buffer struct buffer out = {0};
        struct error err;
        CHECK(!pass_frames(cases[i].input, 1, &out, &err));
        CHECK_CONTAINS(err.message, cases[i].message);
    }
}
