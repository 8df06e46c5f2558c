#include "broker/authoring/rule_text.h"

#include "common/text/text.h"

void rule_add_permit(struct buffer *out, const char *action)
{
    buffer_printf(out, "permit (principal, action == Action::\"%s\", resource)", action);
}

void rule_add_string(struct buffer *out, const char *value)
{
    bool is_pattern = strchr(value, *WILDCARD);
    buffer_add_char(out, '"');
    for (struct span rest = span_of(value); rest.size;) {
        uint32_t c;
        size_t size = utf8_decode(rest, &c);
        if (!size)
            buffer_add_string(out, *rest.data == *WILDCARD ? "*" : "\\u{fffd}");
        else if (c < ' ' || c > '~')
            buffer_printf(out, "\\u{%x}", c);
        else if (c == '"' || c == '\\' || (c == '*' && is_pattern))
            buffer_printf(out, "\\%c", c);
        else
            buffer_add_char(out, (char)c);
        rest = span_after(rest, size ?: 1);
    }
    buffer_add_char(out, '"');
}

void rule_add_test(struct buffer *out, const char *field, const char *value)
{
    buffer_printf(out, "context.input.%s %s ", field, strchr(value, *WILDCARD) ? "like" : "==");
    rule_add_string(out, value);
}

void rule_add_choice(struct buffer *out, const char *field, struct string_list values)
{
    if (values.count == 1) {
        rule_add_test(out, field, values.items[0]);
        return;
    }
    buffer_add_char(out, '[');
    VEC_EACH (value, &values) {
        buffer_add_string(out, value == values.items ? "" : ", ");
        rule_add_string(out, *value);
    }
    buffer_printf(out, "].contains(context.input.%s)", field);
}

void rule_add_reads(struct buffer *out)
{
    rule_add_choice(out, "method", (struct string_list){(const char *[]){"GET", "HEAD"}, 2});
}
