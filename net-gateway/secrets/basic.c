#include "net-gateway/secrets/basic.h"

#include <strings.h>

#include "common/text/tokens.h"

const char *basic_decode(const char *value, struct buffer *out)
{
    if (!starts_in_any_case(value, "Basic") || (value[5] != ' ' && value[5] != '\t'))
        return NULL;
    const char *encoded = value + 5 + strspn(value + 5, " \t");
    size_t digits = strcspn(encoded, "=");
    size_t padding = strspn(encoded + digits, "=");
    if (digits % 4 == 1 || encoded[digits + padding] || base64_length(encoded) != digits + padding)
        return NULL;
    return base64_decode(out, span_of(encoded)) ? encoded : NULL;
}
