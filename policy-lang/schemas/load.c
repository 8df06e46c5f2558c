/* Loads a schema: parses either form, resolves it and derives its events. */
#include "common/embed.h"
#include "policy-lang/schemas/declarations.h"

EMBED_FILE(default_events, "policy-lang/schemas/data/default.dwschema")

static struct parser start_parser(struct compiler *compiler, const struct policy_source *source)
{
    struct parser parser = parser_start(compiler, source_keep(compiler, source));
    parser.in_schema = true;
    return parser;
}

const struct schema *schema_load(const struct policy_source *cedar,
                                 const struct policy_source *events, struct arena *arena,
                                 struct error *err)
{
    struct compiler compiler = {.arena = arena, .err = err, .standard = true};
    struct resolver resolver = {&compiler, .schema = arena_new(arena, struct schema, 1)};
    struct parser parser = start_parser(&compiler, cedar);
    if (parser_at(&parser, "{"))
        parse_json_schema(&parser, &resolver.declarations);
    else
        parse_cedar_schema(&parser, &resolver.declarations);
    if (!compiler.failed)
        resolve_schema(&resolver);
    if (!compiler.failed) {
        struct policy_source fallback = {"(default event schema)", default_events()};
        parser = start_parser(&compiler, events ?: &fallback);
        derive_events(&resolver, &parser);
    }
    free(resolver.declarations.items);
    return compiler.failed ? NULL : resolver.schema;
}
