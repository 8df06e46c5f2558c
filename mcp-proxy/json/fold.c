#include "mcp-proxy/json/fold.h"

bool has_key_posing_as(struct json object, const char *const *names)
{
    cleanup_buffer struct buffer scratch = {0};
    EACH_MEMBER (member, object) {
        struct span key = json_bytes(member.key, &scratch);
        for (const char *const *name = names; *name; name++)
            if (keys_alike(key, span_of(*name)) && !span_is(key, *name))
                return true;
    }
    return false;
}

bool has_keys_alike(struct json object)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buffer struct buffer scratch = {0}, folded = {0};
    cleanup_vec VEC(struct span) keys = {0};
    EACH_MEMBER (member, object) {
        buffer_resize(&folded, 0);
        key_add_folded(&folded, json_bytes(member.key, &scratch));
        vec_push(&keys, (struct span){arena_span(&arena, buffer_span(&folded)), folded.size});
    }
    return spans_repeat(keys.items, keys.count);
}
