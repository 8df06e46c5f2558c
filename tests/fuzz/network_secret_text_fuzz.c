/* Whatever a secret's source gives either fails, or yields strings that are safe in a header. */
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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span text = {(const char *)data, size};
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
