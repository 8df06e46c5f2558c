/* Whatever a secret's source gives either fails, or yields strings that are safe in a header.
 * The input is also the line of a source's command. */
#include "broker/network/secrets/secret_sources.h"
#include "broker/network/secrets/secret_text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require_printable(const char *text)
{
    for (; *text; text++) {
        if (*text < ' ' || *text > '~')
            abort();
    }
}

static void try(struct span text, const struct aws_defaults *aws)
{
    struct credential credential;
    struct error err;
    if (!credential_parse(&credential, text, aws, 1800000000, &err))
        return;
    require_printable(credential.value);
    require_printable(credential.key_id);
    require_printable(credential.session);
    if (!*credential.value || (aws && !*credential.key_id) || credential.expires < 0 ||
        credential.expires > INT64_MAX / 1000000)
        abort();
    credential_free(&credential);
}

/* Nothing is run. Whatever comes before it, a last word that the sandbox can alter is found. */
static void check_command(struct span text)
{
    cleanup_arena struct arena arena = {0};
    struct plan_mount writable = {MOUNT_WRITE, "/none", "/none", -1};
    const struct workspace workspace = {"/none", "/home"};
    const struct view view = {{.mounts = {&writable, 1}}, &workspace, &arena};
    const struct secret_source source = {
        .where = arena_printf(&arena, "%s  /none/a", arena_span(&arena, text)), .folder = "/"};
    struct error err;
    if (source_check_command(&view, &source, &(struct command_place){0}, &err))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span text = {(const char *)data, size};
    check_command(text);
    try(text, NULL);
    try(text, &(struct aws_defaults){"ID"});

    /* A fuzzer is slow to find its way into these. */
    static const char *const frames[][2] = {{"{\"token\":\"a\",\"expiry\":", "}"},
                                            {"{\"token\":\"a\",\"expiry\":\"2027-01-15T", "\"}"},
                                            {"eyJ.eyJleHAiOj", ".x"}};
    for (size_t i = 0; i < COUNT_OF(frames); i++) {
        cleanup_buffer struct buffer framed = {0};
        buffer_add_string(&framed, frames[i][0]);
        buffer_add(&framed, data, size);
        buffer_add_string(&framed, frames[i][1]);
        try(buffer_span(&framed), NULL);
    }
    return 0;
}
