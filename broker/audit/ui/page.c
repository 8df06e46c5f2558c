#include "broker/audit/ui/page.h"

#include "common/embed.h"
#include "common/text/base64.h"
#include "common/text/digest.h"

/* Each is data/NAME.js. */
/* clang-format off */
#define MODULES(X) \
    X(action) X(address) X(budgets) X(details) X(dom) X(feed) X(filters) X(format) X(header) \
    X(link) X(list) X(main) X(policy) X(prompts) X(report) X(scale) X(selection) X(server) \
    X(state) X(summary) X(text) X(timeline) X(tree) X(why)
/* clang-format on */

#define EMBED_MODULE(name) EMBED_FILE(name##_js, "broker/audit/ui/data/" #name ".js")
MODULES(EMBED_MODULE)
EMBED_FILE(page_html, "broker/audit/ui/data/page.html")
EMBED_FILE(page_css, "broker/audit/ui/data/page.css")

struct module {
    const char *file;
    struct span text;
    bool is_added;
};

static bool add_module(struct buffer *script, struct module *modules, struct span file,
                       struct error *err)
{
    struct module *module = modules;
    while (module->file && !span_is(file, module->file))
        module++;
    if (!module->file)
        return fail(err, "the page imports %.*s, which page.c does not list", SPAN_ARG(file));
    if (module->is_added)
        return true;
    module->is_added = true;
    cleanup_buffer struct buffer own = {0};
    for (struct span rest = module->text, line; rest.size;) {
        if (span_skip(&rest, "import ")) {
            span_cut(&rest, '/', &line);
            span_cut(&rest, '"', &line);
            if (!add_module(script, modules, line, err))
                return false;
            span_cut(&rest, '\n', &line);
            continue;
        }
        span_skip(&rest, "export ");
        span_cut(&rest, '\n', &line);
        buffer_printf(&own, "%.*s\n", SPAN_ARG(line));
    }
    buffer_add(script, own.data, own.size);
    return true;
}

static void allow_by_hash(struct buffer *policy, const char *directive, struct span text)
{
    unsigned char hash[DIGEST_BYTES];
    digest(text, hash);
    buffer_printf(policy, "; %s 'sha256-", directive);
    base64_add(policy, (struct span){(const char *)hash, sizeof hash});
    buffer_add_char(policy, '\'');
}

/* Moves `*html` past `tag`, and adds what came before that. */
static bool add_until(struct buffer *out, const char **html, const char *tag, struct error *err)
{
    const char *found = strstr(*html, tag);
    if (!found)
        return fail(err, "page.html lacks %s", tag);
    buffer_add(out, *html, found - *html);
    *html = found + strlen(tag);
    return true;
}

bool page_assemble(struct page_parts *parts, enum page_use use, struct error *err)
{
#define LIST_MODULE(name) {#name ".js", name##_js()},
    struct module modules[] = {MODULES(LIST_MODULE){0}};
    cleanup_buffer struct buffer script = {0};
    if (!add_module(&script, modules, SPAN("main.js"), err))
        return false;

    struct buffer *policy = &parts->policy;
    buffer_add_string(policy, "default-src 'none'; img-src data:; base-uri 'none'; form-action "
                              "'none'; require-trusted-types-for 'script'; trusted-types 'none'");
    allow_by_hash(policy, "script-src", buffer_span(&script));
    allow_by_hash(policy, "style-src", page_css());
    if (use == PAGE_SERVED)
        buffer_add_string(policy, "; connect-src 'self'; frame-ancestors 'none'");

    const char *html = page_html().data;
    if (!add_until(&parts->start, &html, "<link rel=\"stylesheet\" href=\"page.css\">", err))
        return false;
    if (use == PAGE_EXPORTED)
        buffer_printf(&parts->start,
                      "<meta http-equiv=\"Content-Security-Policy\" content=\"%s\">\n",
                      policy->data);
    buffer_printf(&parts->start, "<style>%s</style>", page_css().data);
    if (!add_until(&parts->start, &html, "<script type=\"module\" src=\"main.js\"></script>", err))
        return false;
    buffer_printf(&parts->end, "<script type=\"module\">%s</script>%s", buffer_string(&script),
                  html);
    return true;
}

void page_parts_free(struct page_parts *parts)
{
    buffer_free(&parts->start);
    buffer_free(&parts->end);
    buffer_free(&parts->policy);
}
