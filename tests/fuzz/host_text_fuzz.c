/* Any text as /etc/hosts, a project's build files, a script, git's small files, an address, a
 * proxy, an export's settings, options or an answer to a prompt, and as the output of git, apt or
 * QEMU. The first byte picks the reader. */
#include <linux/binfmts.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "broker/audit/export/destination.h"
#include "broker/cli/approve.h"
#include "broker/cli/cli.h"
#include "broker/config/proxy.h"
#include "broker/config/test_command.h"
#include "broker/git/home/query.h"
#include "broker/git/layout.h"
#include "broker/review/git/inside.h"
#include "broker/review/git/run.h"
#include "broker/view/explain.h"
#include "broker/view/hosts.h"
#include "common/clock.h"
#include "shell-shim/exec/repository.h"
#include "tests/fuzz/frames.h"
#include "tests/fuzz/served.h"
#include "vm/host/console.h"
#include "vm/host/qmp.h"
#include "vm/setup/apt.h"
#include "vm/setup/modules.h"
#include "vm/setup/tool.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
__typeof__(tool_run) __wrap_tool_run;
__typeof__(run_git_with) __wrap_run_git_with;
__typeof__(waitpid) __wrap_waitpid;

#define ID "1111111111111111111111111111111111111111"

/* No program is run. */
bool __wrap_tool_run(const struct tool_run *run, struct error *err)
{
    (void)err;
    for (size_t i = 2; string_equal(run->argv[0], "apt-get") && run->argv[i]; i++)
        require(starts_with(run->argv[i], "linux-"));
    return !run->output || serve(run->output);
}

bool __wrap_run_git_with(const struct repository *repository, struct git_run run,
                         const char *const *words, struct error *err)
{
    (void)repository, (void)words, (void)err;
    return !run.output || serve(run.output);
}

pid_t __wrap_waitpid(pid_t pid, int *status, int flags)
{
    (void)flags;
    *status = 0;
    return pid;
}

/* A socket from which it can be read. `*theirs` takes what is written to that. */
static int open_served(int *theirs)
{
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    send(ends[1], served.data, served.size, MSG_DONTWAIT);
    shutdown(*theirs = ends[1], SHUT_WR);
    return ends[0];
}

static void read_hosts(struct arena *arena)
{
    struct endpoint tunnel = {"db.test", 1};
    const struct network_settings network = {.tunnels = {&tunnel, 1}};
    cleanup_buffer struct buffer once = {0}, twice = {0};
    hosts_filter(arena_span(arena, served), &network, &once);
    require(!hosts_filter(buffer_string(&once), &network, &twice) &&
            span_equal(buffer_span(&once), buffer_span(&twice)) &&
            !strstr(buffer_string(&once), " db.test\n"));
}

static void read_address(struct arena *arena)
{
    struct endpoint endpoint, again;
    if (endpoint_parse(served, &endpoint, arena))
        require(endpoint_parse(span_of(endpoint_text(endpoint, 0, arena)), &again, arena) &&
                string_equal(again.host, endpoint.host) && again.port == endpoint.port);
    if (endpoint_parse_pattern(served, &endpoint, arena))
        endpoint_matches(endpoint, (struct endpoint){"db.test", 1});
    approve_parse_time(arena_span(arena, served));
}

static void read_project(struct arena *arena)
{
    const char *root = scratch_folder();
    const char *command = test_command_find(&(struct workspace){root}, arena);
    require(!command || test_command_is_usual(command));
    const char *places[] = {git_folder_of(arena, root), git_common_of(arena, root),
                            git_tree_of(arena, root)};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        require(!places[i] || (places[i][0] == '/' && !strstr(places[i], "/../")));
    const struct image git = {getpid(), .env = (const char *[]){NULL}};
    require(strchr("/", *repository_find(&git, root, NULL, 0, arena)));
}

/* Nothing is sent. */
static void choose_destination(const char *endpoint, const char *header, struct arena *arena)
{
    struct otlp_destination destination;
    struct error err;
    if (destination_choose(&destination,
                           &(struct destination_flags){endpoint, .headers = {&header, 1}}, arena,
                           &err)) {
        VEC_EACH (line, &destination.post.headers)
            require(!strpbrk(*line, "\r\n"));
    }
    destination_free(&destination);
}

static void read_destination(struct arena *arena)
{
    const char *text = arena_span(arena, served);
    choose_destination(text, "", arena);
    choose_destination("https://a.test", text, arena);
    char *variable = arena_printf(arena, "OTEL_EXPORTER_OTLP_HEADERS=%s", text);
    char **usual = environ;
    environ = (char *[]){variable, NULL};
    choose_destination("https://a.test", "", arena);
    environ = usual;
}

static void read_git_changes(struct arena *arena)
{
    const char *folder = scratch_folder();
    struct review_layer layer = {folder, folder};
    const struct review review = {"a", folder, {&layer, 1}};
    struct ref ref = {"refs/heads/a", ID};
    struct move move = {&ref, ""};
    struct staged staged = {"a", "", ""};
    struct repository repository = {&review,
                                    arena,
                                    folder,
                                    "",
                                    folder,
                                    folder,
                                    folder,
                                    folder,
                                    .moves = {&move, 1},
                                    .staged = {&staged, 1}};
    struct error err;
    require(staging_find_uncommitted(&repository, &err) || strstr(err.message, "an entry with"));
    require(log_read(&repository, &(struct workspace){.home = folder}, &err));
    require(repository.hazards.count <= MAX_HAZARDS);
    free(repository.commits.items);
    free(repository.hazards.items);
}

/* In a review whose upper folder has `.git` as a pointer, or as a folder with one. */
static void read_review_pointers(struct arena *arena)
{
    static const char *const files[] = {"pointer/.git", "folder/.git/commondir",
                                        "folder/.git/HEAD"};
    struct review_layer layer = {scratch_entry("real", arena), scratch_entry("upper", arena)};
    const struct review review = {"a", scratch_folder(), {&layer, 1}};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        put_file(layer.upper, files[i], served, arena);
    put_file(layer.real, "other/HEAD", SPAN(""), arena);
    repository_vec found = {0};
    struct error err;
    require(repositories_find(&found, &review, arena, &err));
    VEC_EACH (each, &found) {
        const char *both = arena_printf(arena, "%s/%s/", each->inside_folder, each->inside_common);
        require(path_below(each->inside_folder, layer.real) &&
                path_below(each->inside_common, layer.real) && !strstr(both, "/../") &&
                !strpbrk(both, "\r\n"));
    }
    repositories_free(&found);
}

/* git is given the file only if it is whole lines of ids. It is also what git says of the objects.
 */
static void read_shallow(struct arena *arena)
{
    const char *folder = scratch_entry("shallow", arena);
    put_file(folder, "shallow", served, arena);
    struct review_layer layer = {folder, folder};
    const struct review review = {"a", folder, {&layer, 1}};
    struct ref ref = {"refs/heads/a", ID};
    struct move move = {&ref, ""};
    struct repository repository = {&review,
                                    arena,
                                    folder,
                                    "",
                                    folder,
                                    folder,
                                    folder,
                                    folder,
                                    .is_new = true,
                                    .owns_refs = true,
                                    .moves = {&move, 1}};
    struct error err;
    if (git_scratch_make(&repository, &err)) {
        const char *text = arena_span(arena, served);
        require(strspn(text, "0123456789abcdef\n") == served.size && !strstr(text, "\n\n") &&
                (!served.size || text[served.size - 1] == '\n'));
    } else {
        require(strstr(err.message, "shallow"));
    }
    require(objects_verify(&repository, &err) || *err.message);
    scratch_remove_all(&review);
}

static void read_script(struct arena *arena)
{
    put_file(scratch_folder(), "script", served, arena);
    const char *name = interpreter_of(scratch_entry("script", arena), arena);
    require(!name || (starts_with(served.data, "#!") && *name == '/' && !strpbrk(name, " \t\n") &&
                      memmem(served.data, MIN(served.size, BINPRM_BUF_SIZE), name, strlen(name))));
}

/* Only a plain yes, or a time with its unit, allows anything. */
static void read_answer(struct arena *arena)
{
    struct answer answer = {0};
    struct error err;
    if (approve_understand(arena_span(arena, served), &answer) != CHOICE_ANSWER ||
        !answer_check(&answer, &err))
        return;
    struct string_list words = split_words(arena, arena_span(arena, served), " \t\r\n");
    const char *word = words.items[0], *unit = word + strspn(word, "0123456789");
    if (!answer.allow)
        require(string_is_among(word, (const char *[]){"n", "no", NULL}));
    else if (answer.milliseconds)
        require(answer.milliseconds > 0 && words.count == 1U + !!answer.scope && unit > word &&
                strlen(unit) == 1 && strchr("smhd", *unit));
    else
        require(words.count == 1 && string_is_among(word, (const char *[]){"y", "yes", NULL}));
}

static void read_options(struct arena *arena)
{
    cleanup_vec VEC(char *) argv = {0};
    vec_push(&argv, "weir");
    for (char *rest = arena_span(arena, served), *word; (word = strsep(&rest, " "));) {
        if (!string_is_among(word, (const char *[]){"-h", "--help", NULL})) /* they exit */
            vec_push(&argv, word);
    }
    vec_push(&argv, NULL);
    const char *value = NULL;
    struct string_list list = {0}, operands;
    bool flag = false;
    const struct cli_option options[] = {{"value", "V", "", &value},
                                         {"list", "L", "", .list = &list},
                                         {"flag", NULL, "", .flag = &flag},
                                         {0}};
    struct error err;
    if (cli_parse(&(struct cli_syntax){"", "", options, 0, 3, served.size % 2}, argv.items,
                  &operands, arena, &err))
        require(operands.count <= 3 && !operands.items[operands.count] && (!value || *value) &&
                operands.count + list.count + flag + !!value <= argv.count - 2);
}

/* A proxy that cannot be read is never taken for none. */
static void read_proxies(struct arena *arena)
{
    const char *text = arena_span(arena, served);
    struct network_settings network = {0};
    char **usual = environ;
    environ = (char *[]){arena_printf(arena, "all_proxy=%s", text),
                         arena_printf(arena, "no_proxy=%s", text), NULL};
    const char *fault = proxies_choose(&network, NULL, arena);
    environ = usual;
    struct error err;
    require(!*text == !*network.https_proxy);
    require(*fault ||
            string_equal(proxy_url(network.https_proxy, arena, &err) ?: "", network.https_proxy));
}

static void read_git_settings(struct arena *arena)
{
    cleanup_fd int theirs = -1;
    struct git_sources global = {arena};
    git_query_collect(&(struct git_query){INT_MAX, open_served(&theirs)}, &global);
    VEC_EACH (setting, &global.values)
        require(!strchr(setting->key, '\n') && strlen(setting->key) < served.size);
    git_sources_free(&global);
}

static void read_apt(struct arena *arena)
{
    struct apt_kernel kernel;
    struct error err;
    cleanup_buffer struct buffer archive = {0};
    require(modules_pack(scratch_folder(), &archive, &err) || *err.message);
    if (apt_find_kernel(&kernel, arena, &err))
        require(apt_download(&kernel, scratch_folder(), &err) || *err.message);
}

static void read_qemu(struct arena *arena)
{
    (void)arena;
    cleanup_fd int theirs = -1;
    cleanup_fd int ours = open_served(&theirs);
    struct vmm vmm = {
        .control = ours, &(struct console){-1}, .deadline = steady_milliseconds() + 9999};
    struct error err;
    require(qmp_run(&vmm, "cont", "", -1, &err) || starts_with(err.message, "QEMU "));
}

/* Each reader's phrases lie between bars. */
static const struct {
    void (*read)(struct arena *);
    const char *phrases;
} readers[] = {
    {read_hosts, "127.0.0.1 |::1 |ff02::1\t|db.test|DB.test.|localhost|\n|\r\n|#"},
    {read_address, "[|]|::|ffff:|127.0.0.1|0x7f|*.|db.test|:443|:65536|15m|99999999999"},
    {read_project, "test:|check::|\n|\r\n|{\"scripts\":{\"test\":\"a\"}}|gitdir: |../|"
                   "[core]\nworktree=|\xEF\xBB\xBF"},
    {read_destination, "https://|a.test|u:p@|?k=v|/v1/logs|Name: |name=|,|%0D|%0A|%00|\r\n"},
    {read_git_changes, ":100644 100755 " ID " " ID " M|/" ID "| " ID "|\n|a|.envrc|.git/|HEAD|"
                       "/config"},
    {read_review_pointers, "gitdir: |../|..|/|folder/.git|other|real|\r\n|\n"},
    {read_shallow, ID "\n|" ID "|111111111111111111111111|\n|\r| commit\n| missing\n"},
    {read_script, "#!|#! /|/bin/sh|\t| |\r\n|" ID ID ID},
    {read_answer, "y|yes|n|no|10m|30d|999999999|0|s|h| | rules| request|\t|\r\n|\n"},
    {read_options, " --value| --list| --flag| --| -|=|a| "},
    {read_proxies, "http://|socks5h://|u:p@|a.test|:8080|[::1]|10.0.0.0/8|*.|,|/|%40"},
    {read_git_settings, "global|system|local|user.name|\n"},
    {read_apt, "kernel/virtio_mmio.ko\n|Package: a\n|Filename: a\n|Depends: "
               "|linux-image-6|linux-modules-|, | (= 1)|\n"},
    {read_qemu, "{\"return\":{}}\n|{\"error\":{\"desc\":|\"a\"|}}|{\"event\":1}\r\n|\n"},
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span input = {(const char *)data, size};
    size_t choice = next_byte(&input) % COUNT_OF(readers);
    cleanup_arena struct arena arena = {0};
    cleanup_vec string_vec phrases = {0};
    for (char *rest = arena_string(&arena, readers[choice].phrases); rest;)
        vec_push(&phrases, strsep(&rest, "|"));
    cleanup_buffer struct buffer text = {0};
    add_phrases(&text, input, phrases.items, phrases.count);
    served = buffer_span(&text);
    readers[choice].read(&arena);
    served = SPAN("");
    return 0;
}
