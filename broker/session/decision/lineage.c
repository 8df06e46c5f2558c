#include "broker/session/decision/lineage.h"

#include "broker/history/encoding.h"
#include "broker/workspace.h"

static struct value copy_string_value(struct value string, struct arena *arena)
{
    struct span text = string.type == VALUE_STRING ? string.string : SPAN("");
    return value_string((struct span){arena_span(arena, text), text.size});
}

struct value copy_field(const struct action *from, const char *name, struct arena *arena)
{
    return copy_string_value(value_field(from->input, span_of(name)), arena);
}

/* A copy of one of an action's sets, with those of two more strings that are not empty. */
static struct value extend_set(const struct action *from, const char *name, struct value first,
                               struct value second, struct arena *arena)
{
    struct value set = value_field(from->input, span_of(name));
    size_t count = set.type == VALUE_SET ? set.set.count : 0;
    struct value *items = arena_new(arena, struct value, count + 2);
    for (size_t i = 0; i < count; i++)
        items[i] = copy_string_value(set.set.items[i], arena);
    if (first.string.size)
        items[count++] = first;
    if (second.string.size)
        items[count++] = second;
    return value_set(items, count);
}

static struct lineage lineage_under(const struct action *parent, struct arena *arena)
{
    struct value program = copy_field(parent, "program", arena);
    struct value script = copy_field(parent, "script", arena);
    return (struct lineage){
        .caller = script.string.size ? script : program,
        .ancestors = extend_set(parent, "ancestors", program, script, arena),
        .ancestor_effects =
            extend_set(parent, "ancestor_effects", copy_field(parent, "effect", arena),
                       value_string(SPAN("")), arena),
    };
}

/* The result lasts until the next call. */
static const struct action *find_command(struct lineages *lineages, int64_t id, struct error *err)
{
    const struct action *running = decider_running_command(lineages->decider, id);
    if (running)
        return running;
    struct action *ended = &lineages->ended[(uint64_t)id % COUNT_OF(lineages->ended)];
    if (id && ended->id == id)
        return ended;
    arena_free(&ended->arena);
    ended->id = 0;
    return decider_look_up_command(lineages->decider, id, ended, err) ? ended : NULL;
}

static bool inherit(struct lineages *lineages, struct action *action, int64_t parent,
                    const char *effect, struct lineage *lineage, struct error *err)
{
    struct arena *arena = &action->arena;
    static const struct action nobody;
    const struct action *ancestor = parent ? find_command(lineages, parent, err) : &nobody;
    *lineage = lineage_under(ancestor ? ancestor : &nobody, arena);
    if (!action->run && ancestor)
        action->run = ancestor->run;
    if (!action->agent && ancestor && ancestor->agent)
        action->agent = arena_string(arena, ancestor->agent);
    if (lineages->root_caller && (!parent || !ancestor)) {
        lineage->caller = value_from_bytes(lineages->root_caller, arena);
        lineage->ancestors = set_from_bytes(&lineages->root_caller, 1, arena);
    }
    const struct value own = value_string(span_of(effect));
    if (!ancestor || !value_set_contains(&lineage->ancestor_effects, &own))
        return ancestor;

    while (!span_is(copy_field(ancestor, "effect", arena).string, effect)) {
        if (!(ancestor = find_command(lineages, ancestor->parent, err)))
            return false;
    }
    lineage->operation = copy_field(ancestor, "operation", arena);
    lineage->tree = copy_field(ancestor, "tree", arena);
    return true;
}

const char *lineages_tree(const struct lineages *lineages, struct action *action)
{
    struct arena *arena = &action->arena;
    const char *tree = workspace_tree(lineages->workspace_tree, lineages->renewal_mark, arena);
    if (!tree)
        action_doubt(action, arena_printf(arena, "%s: %m", lineages->renewal_mark));
    return tree ?: arena_string(arena, lineages->workspace_tree);
}

struct lineage lineage_adopt(struct lineages *lineages, struct action *action, int64_t parent,
                             const char *effect)
{
    struct lineage lineage;
    struct error err;
    if (inherit(lineages, action, parent, effect, &lineage, &err))
        action->parent = parent;
    else
        action_doubt(action, err.message);
    if (lineage.operation.type != VALUE_ABSENT)
        return lineage;

    const char *fresh = *effect
                            ? arena_printf(&action->arena, "%s-%lld", lineages->decider->facts.id,
                                           (long long)++lineages->operations)
                            : "";
    lineage.operation = value_string(span_of(fresh));
    lineage.tree = value_string(span_of(lineages_tree(lineages, action)));
    return lineage;
}

const char *lineages_agent(struct lineages *lineages, int64_t command)
{
    struct error ignored;
    const struct action *found = command ? find_command(lineages, command, &ignored) : NULL;
    return found && found->agent ? found->agent : lineages->decider->facts.agent;
}

struct value lineage_ancestor_ids(struct lineages *lineages, struct action *action)
{
    enum {
        MOST_ANCESTORS = 64 /* the nearest. A chain of execs can be of any length */
    };
    struct value ids[MOST_ANCESTORS];
    size_t count = 0;
    struct error ignored;
    for (const struct action *above = action; above && above->parent && count < MOST_ANCESTORS;
         above = find_command(lineages, above->parent, &ignored))
        ids[count++] =
            value_string(span_of(arena_printf(&action->arena, "%lld", (long long)above->parent)));
    return value_set(arena_copy(&action->arena, ids, count, sizeof *ids), count);
}

void lineage_insert(struct action *action, const char *caller)
{
    struct arena *arena = &action->arena;
    struct value name = value_from_bytes(caller, arena);
    struct value ancestors = extend_set(action, "ancestors", name, value_string(SPAN("")), arena);
    action->input = value_with_field(arena, action->input, SPAN("ancestors"), ancestors);
    action->input = value_with_field(arena, action->input, SPAN("caller"), name);
}

void lineages_free(struct lineages *lineages)
{
    for (size_t i = 0; i < COUNT_OF(lineages->ended); i++)
        arena_free(&lineages->ended[i].arena);
}
