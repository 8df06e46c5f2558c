/* `weir policy fmt`: lays out policy files. */
#include <sys/param.h>

#include "broker/authoring/subject.h"
#include "broker/config/settings.h"
#include "broker/config/source.h"
#include "common/file.h"
#include "policy-lang/format/format.h"

struct job {
    struct workspace workspace;
    bool check;
    bool rewrote;
};

static bool read_file(const struct job *job, const char *typed, struct source *source,
                      struct arena *arena, struct error *err)
{
    const struct workspace *workspace = &job->workspace;
    if (!string_equal(typed, "-"))
        return source_read(source, workspace,
                           settings_expand_path(
                               (struct path_bases){workspace->cwd, workspace->home}, typed, arena),
                           job->check ? FILES_AND_PIPES : FILES_ONLY, POLICY_MAX_SOURCE_BYTES,
                           arena, err);
    cleanup_buffer struct buffer text = {0};
    if (!fd_read_all(STDIN_FILENO, POLICY_MAX_SOURCE_BYTES, &text, err))
        return fail_within(err, "cannot read standard input");
    *source = (struct source){.name = "(standard input)",
                              .text = {arena_span(arena, buffer_span(&text)), text.size}};
    return true;
}

/* Replaces the file that the links led to when it was read, so that they stay links. */
static bool rewrite(const struct source *source, struct span text, struct error *err)
{
    struct stat status;
    if (!source->location)
        return fail(err, "cannot rewrite %s, which is in no folder; give it as `-`", source->name);
    if (lstat(source->location, &status) < 0 || access(source->location, W_OK) < 0)
        return fail_errno(err, "cannot rewrite %s", source->name);
    return file_replace(source->location, status.st_mode & ACCESSPERMS, text, err);
}

/* Returns an exit status, or -1. */
static int format_source(struct job *job, const struct source *source, struct error *err)
{
    cleanup_buffer struct buffer text = {0};
    if (!policy_format(&(struct policy_source){source->name, source->text}, &text, err))
        return -1;
    if (!source->path && !job->check)
        return fd_write_all(STDOUT_FILENO, buffer_span(&text), err) ? 0 : -1;
    if (span_equal(buffer_span(&text), source->text))
        return 0;
    if (!job->check && !rewrite(source, buffer_span(&text), err))
        return -1;
    job->rewrote = !job->check;
    puts(source->name);
    return job->check ? EXIT_NEGATIVE : 0;
}

/* A bad file does not hold up the others. */
static int worst_of(int status, int outcome, const struct error *err)
{
    if (outcome >= 0)
        return MAX(status, outcome);
    report("%s", err->message);
    return EXIT_BAD_INPUT;
}

static int format_named(struct job *job, struct string_list paths, struct error *err)
{
    int status = 0;
    for (size_t i = 0; i < paths.count; i++) {
        cleanup_arena struct arena arena = {0};
        struct source source;
        bool read = read_file(job, paths.items[i], &source, &arena, err);
        status = worst_of(status, read ? format_source(job, &source, err) : -1, err);
    }
    return status;
}

static int format_configured(struct job *job, const struct config_flags *flags, struct arena *arena,
                             struct error *err)
{
    size_t count;
    const struct source *sources = config_policy_files(&job->workspace, flags, &count, arena, err);
    if (!sources)
        return -1;
    if (!count) {
        error_set(err, "no policy file is configured; name the files, or run `weir init`");
        return -1;
    }
    int status = 0;
    for (size_t i = 0; i < count; i++)
        status = worst_of(status, format_source(job, &sources[i], err), err);
    if (job->rewrote && !flags->config && fflush(stdout) == 0)
        report("the files have changed, so run %s before the next session",
               workspace_trust_command(&job->workspace, arena));
    return status;
}

int cli_policy_fmt(char **argv, struct arena *arena, struct error *err)
{
    struct subject_flags flags = {0};
    struct job job = {0};
    const struct cli_option options[] = {
        {"check", NULL, "Change nothing; exit 1 if any file would change", .flag = &job.check},
        WORKSPACE_OPTIONS(flags),
        {0},
    };
    const struct cli_syntax syntax = {
        "weir policy fmt [FILE...] [options]",
        "Lays out the files, or the configured policy's, keeping every comment, and lists those "
        "that change.\nFor `-`, it reads standard input and writes standard output.",
        options, 0, SIZE_MAX};
    if (!cli_parse(&syntax, argv, &flags.config.policies, arena, err) ||
        !subject_find_place(&job.workspace, &flags, arena, err))
        return -1;
    return flags.config.policies.count ? format_named(&job, flags.config.policies, err)
                                       : format_configured(&job, &flags.config, arena, err);
}
