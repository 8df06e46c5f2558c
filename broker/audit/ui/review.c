#include "broker/audit/ui/review.h"

#include "broker/approval/show.h"
#include "broker/history/encoding.h"
#include "common/members.h"
#include "common/text/digest.h"

static const char *digest_of(json_t *rows, struct arena *arena)
{
    cleanup_buffer struct buffer text = {0};
    encode_json(&text, rows);
    return digest_hex(arena, buffer_span(&text), 2 * DIGEST_BYTES);
}

json_t *review_prompts(const char *history, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    json_t *prompts = desk_glance(history, err);
    for (size_t i = 0; i < json_array_size(prompts); i++) {
        json_t *prompt = json_array_get(prompts, i), *rows = show_prompt_rows(prompt);
        json_object_set_new(prompt, "shown", json_string(digest_of(rows, &arena)));
        json_object_set_new(prompt, "rows", rows);
    }
    return prompts;
}

static bool is_as_shown(json_t *prompts, int64_t id, const char *shown)
{
    for (size_t i = 0; i < json_array_size(prompts); i++) {
        json_t *prompt = json_array_get(prompts, i);
        if (number_in(prompt, "id") != id)
            continue;
        cleanup_arena struct arena arena = {0};
        json_auto_t *rows = show_prompt_rows(prompt);
        return string_equal(digest_of(rows, &arena), shown);
    }
    return false;
}

bool review_answer(const char *history, int64_t id, const char *shown, const struct answer *answer,
                   int64_t *waiting, struct error *err)
{
    cleanup_desk struct desk desk = {0};
    if (!desk_open(&desk, history, err) || !desk_has_prompt(&desk, id, err))
        return false;
    json_auto_t *prompts = desk_prompts(&desk, err);
    if (!prompts)
        return false;
    if (is_as_shown(prompts, id, shown))
        return desk_answer(&desk, id, answer, waiting, err);
    error_set(err, "the request that was shown no longer waits, so nothing was answered");
    err->code = DESK_NOT_FOUND;
    return false;
}
