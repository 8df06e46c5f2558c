#include "broker/review/git/run.h"

#include "broker/git/layout.h"
#include "vm/setup/tool.h"

#define SCRATCH "git-scratch"

enum {
    MAX_SHALLOW_BYTES = 16 << 20
};

const char *scratch_path(const struct repository *repository, const char *name)
{
    return git_join(repository->arena, repository->scratch, name);
}

static void set(const struct repository *repository, string_vec *variables, const char *name,
                const char *value)
{
    if (value)
        vec_push(variables, arena_printf(repository->arena, "%s=%s", name, value));
}

static void fill_environment(const struct repository *repository, const struct git_run *run,
                             string_vec *variables)
{
    static const char *const users[] = {"HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "TZ"};
    set(repository, variables, "GIT_NO_REPLACE_OBJECTS", "1");
    set(repository, variables, "GIT_INDEX_FILE", run->index);
    if (run->place == IN_REAL) {
        set(repository, variables, "GIT_DIR", repository->folder);
        set(repository, variables, "GIT_WORK_TREE", repository->tree);
        for (size_t i = 0; i < COUNT_OF(users); i++)
            set(repository, variables, users[i], getenv(users[i]));
    } else {
        set(repository, variables, "GIT_DIR", repository->scratch);
        set(repository, variables, "GIT_CONFIG_NOSYSTEM", "1");
        if (run->place == IN_UNVERIFIED)
            set(repository, variables, "GIT_OBJECT_DIRECTORY",
                scratch_path(repository, "unverified"));
    }
    vec_push(variables, NULL);
}

bool run_git_with(const struct repository *repository, struct git_run run, const char *const *words,
                  struct error *err)
{
    /* The user's own hooks may run the files that have just been applied. */
    static const char *const start[] = {"git", "-c", "core.hooksPath=/dev/null", "-c",
                                        "core.fsmonitor=false"};
    cleanup_vec string_vec argv = {0};
    for (size_t i = 0; i < COUNT_OF(start); i++)
        vec_push(&argv, start[i]);
    /* The review is emptied next, so the disk must have the refs by then. */
    if (run.place == IN_REAL) {
        vec_push(&argv, "-c");
        vec_push(&argv, "core.fsync=all");
    }
    do
        vec_push(&argv, *words);
    while (*words++);
    cleanup_vec string_vec variables = {0};
    fill_environment(repository, &run, &variables);

    cleanup_buffer struct buffer unwanted = {0};
    struct tool_run tool = {.argv = argv.items,
                            .package = "git",
                            .folder = run.place == IN_REAL ? repository->tree : repository->scratch,
                            .input = run.input,
                            .input_file = run.input_file,
                            .environment = variables.items,
                            .output = run.output ?: &unwanted};
    /* In the real repository git outlives an interruption, and so leaves no lock behind. */
    if (run.place == IN_REAL)
        return tool_run(&tool, err);
    sigset_t mask = tool_hold_signals();
    bool succeeded = tool_run(&tool, err);
    tool_release_signals(&mask);
    return succeeded;
}

static bool write_file(const struct repository *repository, const char *name, struct span text,
                       struct error *err)
{
    return file_write(AT_FDCWD, scratch_path(repository, name), O_CREAT, 0600, text, err);
}

/* Only a new repository has the agent's word for where its history ends. */
static bool copy_shallow(const struct repository *repository, struct error *err)
{
    cleanup_inside struct inside common =
        repository->is_new ? inside_open(repository->review, repository->inside_common)
                           : inside_open_real(repository->common);
    cleanup_buffer struct buffer text = {0};
    if (!inside_read(&common, "shallow", MAX_SHALLOW_BYTES, &text, err))
        return err->code == ENOENT;
    for (struct span rest = buffer_span(&text), line; rest.size;) {
        if (!span_cut(&rest, '\n', &line) || !is_object_id(line))
            return fail(err, "its list of shallow commits is damaged");
    }
    return write_file(repository, "shallow", buffer_span(&text), err);
}

bool git_scratch_make(struct repository *repository, struct error *err)
{
    static const char *const folders[] = {"refs", "objects/info", "objects/pack", "unverified/info",
                                          "unverified/pack"};
    if (repository->scratch)
        return true;
    /* A git of an interrupted command may still be writing to the last one. */
    struct arena *arena = repository->arena;
    char *path = arena_printf(arena, "%s/" SCRATCH "/XXXXXX", repository->review->folder);
    if (!make_directories(path_parent(arena, path), 0700, err))
        return false;
    if (!mkdtemp(path))
        return fail_errno(err, "cannot create %s", path);
    repository->scratch = path;
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        if (!make_directories(scratch_path(repository, folders[i]), 0700, err))
            return false;
    }
    const char *config =
        arena_printf(arena, "[core]\nrepositoryformatversion=1\nbare=true\n%s",
                     repository->is_sha256 ? "[extensions]\nobjectformat=sha256\n" : "");
    if (!write_file(repository, "config", span_of(config), err) ||
        !write_file(repository, "HEAD", SPAN(SYMBOLIC "refs/heads/none\n"), err) ||
        !copy_shallow(repository, err))
        return false;
    if (repository->is_new)
        return true;
    /* By a link, since a path could hold a newline. */
    if (symlink(git_join(arena, repository->common, "objects"), scratch_path(repository, "real")))
        return fail_errno(err, "cannot make a link in %s", path);
    return write_file(repository, "objects/info/alternates", SPAN("../real\n"), err) &&
           write_file(repository, "unverified/info/alternates", SPAN("../real\n"), err);
}

void scratch_remove_all(const struct review *review)
{
    cleanup_arena struct arena arena = {0};
    remove_tree(git_join(&arena, review->folder, SCRATCH));
}
