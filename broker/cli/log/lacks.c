#include "broker/cli/log/lacks.h"

#include <sys/param.h>

#include "broker/authoring/hindsight/hindsight.h"
#include "broker/init/urls.h"
#include "common/path.h"

enum {
    RECENT_RECORDS = 1000,
    MAX_WORDS = 256, /* of one command */
};

void lacks_close(struct lacks *lacks)
{
    if (lacks->state != SURVEY_UNTRIED)
        survey_close(&lacks->survey);
}

/* A history that is named may be another machine's. */
static bool can_survey(struct lacks *lacks)
{
    const struct log_source *source = lacks->source;
    const struct config_flags flags = {
        .config = source->config, .never_ask = true, .hides_difference = true};
    struct error ignored;
    if (lacks->state == SURVEY_UNTRIED && !source->histories.count)
        lacks->state =
            survey_open(&lacks->survey, source->workspace, &flags, lacks->arena, &ignored)
                ? SURVEY_OPEN
                : SURVEY_FAILED;
    return lacks->state == SURVEY_OPEN;
}

static const char *lack_of_port(const struct survey *survey, const char *word)
{
    struct arena *arena = survey->view.arena;
    struct url url;
    if (starts_with(word, "localhost:") || starts_with(word, "127.0.0.1:")) /* as curl takes it */
        word = arena_printf(arena, "http://%s", word);
    if (!strstr(word, "://") || !url_parse(word, &url, arena) ||
        host_classify(url.to.host) != ADDRESS_LOOPBACK)
        return NULL;
    VEC_EACH (port, &survey->view.plan.routed_ports) {
        if (*port == url.to.port)
            return NULL;
    }
    return arena_printf(arena,
                        "%s is the sandbox's own. If this machine's is meant, add \"routes\": "
                        "{\"localhost:%d\": \"localhost\"} to \"network\" in weir.json",
                        endpoint_text(url.to, 0, arena), url.to.port);
}

static const char *lack_of_file(const struct survey *survey, const char *cwd, const char *word)
{
    const char *path = path_absolute(survey->view.arena, cwd, word);
    if (strchr(word, '/') && access(path, F_OK) < 0) /* it may have been meant to be made */
        path = path_parent(survey->view.arena, path);
    if (!*word || access(path, F_OK) < 0)
        return NULL;
    VEC_EACH (mount, &survey->view.plan.mounts) {
        if (path_below(mount->path, path)) /* it has a folder there, such as its own /tmp */
            return NULL;
    }
    struct explanation found = view_explain(&survey->view, &survey->config, path);
    return found.is_lacking ? found.text : NULL;
}

/* The reverse of workspace_spell. */
static const char *folder_of(const struct workspace *workspace, const char *spelled,
                             struct arena *arena)
{
    return *spelled == '/'
               ? spelled
               : arena_printf(arena, "%s%s", *spelled == '~' ? workspace->home : workspace->root,
                              spelled + (*spelled != '\0'));
}

static const char *text_at(struct lacks *lacks, const struct query *query, int column)
{
    return arena_span(lacks->arena, query_bytes(query, column));
}

static bool had_these_settings(const struct survey *survey, const char *workspace, const char *file)
{
    const struct string_list *sources = &survey->config.sources;
    bool has_file = false;
    VEC_EACH (source, sources)
        has_file |= string_equal(*source, file);
    return string_equal(workspace, survey->workspace.root) && (!*file || has_file);
}

bool lacks_explain(struct lacks *lacks, int64_t id, json_t *found, struct error *err)
{
    cleanup_query struct query query = query_start(
        &lacks->snapshot->history.database,
        "SELECT s.workspace, ifnull(json_extract(s.configuration, '$.file'), ''), c.cwd, word.value"
        " FROM commands c, sessions s, json_each(c.input, '$.args') word"
        " WHERE c.id = ? AND c.status != 0 AND s.id = c.session AND s.server IS NULL LIMIT ?");
    query_bind_int(&query, id);
    query_bind_int(&query, MAX_WORDS);
    const struct survey *survey = &lacks->survey;
    while (query_row(&query) && can_survey(lacks) &&
           had_these_settings(survey, text_at(lacks, &query, 0), text_at(lacks, &query, 1))) {
        const char *cwd = folder_of(&survey->workspace, text_at(lacks, &query, 2), lacks->arena);
        const char *word = text_at(lacks, &query, 3);
        if (*word == '-' && strchr(word, '='))
            word = strchr(word, '=') + 1;
        const char *lack = lack_of_port(survey, word) ?: lack_of_file(survey, cwd, word);
        if (lack)
            json_array_append_new(found, json_of_text(lack));
    }
    return query_done(&query, err);
}

bool lacks_find_latest(struct lacks *lacks, int64_t *id, struct error *err)
{
    cleanup_query struct query query =
        query_start(&lacks->snapshot->history.database,
                    "SELECT id FROM commands WHERE id > ? AND id <= ? AND status != 0 AND session"
                    " IS NOT (SELECT session FROM actions WHERE id = ?) ORDER BY id DESC");
    query_bind_int(&query, MAX(*id, lacks->snapshot->last - RECENT_RECORDS));
    query_bind_int(&query, lacks->snapshot->last);
    query_bind_int(&query, *id);
    json_auto_t *found = json_array();
    while (!json_array_size(found) && query_row(&query)) {
        if (!lacks_explain(lacks, query_int(&query, 0), found, err))
            return false;
        if (json_array_size(found))
            *id = query_int(&query, 0);
    }
    return query_done(&query, err);
}
