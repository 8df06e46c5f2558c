/* The shape of a file: its scenarios, and the steps that are indented under others. */
#include <ctype.h>

#include "broker/authoring/scenario/steps.h"
#include "broker/command/names.h"

struct parser {
    struct scanner scanner;
    struct scenario_file *file;
    int64_t bytes;        /* of all steps, as MAX_STEP_BYTES counts them */
    struct names running; /* this scenario's steps that are left running, by their text */
    bool acted;           /* this scenario has an action */
};

/* What a step takes from those that it is indented under. */
struct block {
    struct span indent; /* of the one directly above; its data is NULL for none */
    int depth;
    int64_t times;
    int64_t bytes; /* a command's names pass to all that it starts */
    bool in_command;
    override_set overrides;
};

static bool parse_times(struct scanner *scanner, struct step *step)
{
    step->times = 1;
    if (!isdigit((unsigned char)*scanner->at))
        return true;
    if (!scan_number(scanner, 1, MAX_STEPS, "a number of times", &step->times))
        return false;
    if (!scan_phrase(scanner, "times") && !scan_phrase(scanner, "time"))
        return fail_here(scanner, "expected `times` after the number, as in `60 times run make`");
    scan_mark(scanner, ":");
    return true;
}

static bool parse_end(struct parser *parser, struct step *step)
{
    struct scanner *scanner = &parser->scanner;
    scan_has_word(scanner);
    const char *start = scanner->at;
    if (!step_parse(scanner, &(struct step){0}))
        return false;
    step->kind = STEP_END;
    step->started = names_find(&parser->running, span_of(scan_text_since(scanner, start)));
    step->overrides = step->started ? step->started->overrides : 0;
    return step->started ||
           fail_here(scanner,
                     "no earlier step of this scenario is spelled so and has `-> running`");
}

static void note_running(struct parser *parser, struct step *step)
{
    step->first_of_text = names_find(&parser->running, span_of(step->text)) ?: step;
    if (step->first_of_text == step)
        names_set(&parser->running, parser->scanner.arena, step->text, step);
}

static enum step_kind action_of(const struct step *step)
{
    return step->kind == STEP_END ? step->started->kind : step->kind;
}

static bool parse_line(struct parser *parser, struct step *step)
{
    struct scanner *scanner = &parser->scanner;
    step->line = scanner->line;
    if (!parse_times(scanner, step))
        return false;
    step->kind = STEP_GROUP;
    bool is_group = scan_at_line_end(scanner);
    const char *start = scanner->at;
    if (!is_group &&
        !(scan_phrase(scanner, "end") ? parse_end(parser, step) : step_parse(scanner, step)))
        return false;
    step->text = scan_text_since(scanner, start);
    if (!clauses_parse(scanner, step, action_of(step)) || !scan_finish_line(scanner))
        return false;
    if (step->sequel.running)
        note_running(parser, step);
    parser->acted |= step->kind <= STEP_TOOL;
    return true;
}

static bool count_step(struct parser *parser, const struct block *block)
{
    parser->file->step_count += block->times;
    if (parser->file->step_count <= MAX_STEPS &&
        (parser->bytes += block->times * block->bytes) <= MAX_STEP_BYTES)
        return true;
    return fail_here(&parser->scanner,
                     "with its repetitions, the file is past the limit of %d steps or %d MiB; "
                     "repeat less, or split it",
                     MAX_STEPS, MAX_STEP_BYTES >> 20);
}

static bool at_heading(struct scanner scanner)
{
    return scan_phrase(&scanner, "scenario");
}

/* Moves to the next line, and tells whether it is a step that is indented past `indent`. */
static bool at_step_under(struct scanner *scanner, struct span indent)
{
    return scan_to_line(scanner) && !at_heading(*scanner) &&
           (!indent.data || scan_indent(scanner).size > indent.size);
}

static bool parse_block(struct parser *parser, struct block block, struct step **link);

static bool parse_below(struct parser *parser, struct step *step, struct block block)
{
    struct scanner *scanner = &parser->scanner, above = *scanner;
    if (!at_step_under(scanner, block.indent))
        return step->kind != STEP_GROUP ||
               fail_here(&above,
                         "nothing is repeated; put a step after `times`, or indent some under it");
    if (memcmp(scan_indent(scanner).data, block.indent.data, block.indent.size) != 0)
        return fail_here(scanner,
                         "this line and the one above mix tabs and spaces; indent with one kind");
    if (step->kind != STEP_GROUP && action_of(step) != STEP_RUN)
        return fail_here(scanner, "only a command or `N times` can have steps indented under it");
    if (step->expected.refused)
        return fail_here(scanner, "the command above is refused, so it starts nothing");
    if (++block.depth > MAX_STEP_DEPTH)
        return fail_here(scanner, "steps nest deeper than the limit of %d", MAX_STEP_DEPTH);
    block.in_command |= step->kind != STEP_GROUP;
    return parse_block(parser, block, &step->below);
}

static bool parse_block(struct parser *parser, struct block block, struct step **link)
{
    struct scanner *scanner = &parser->scanner;
    for (struct span indent = {0}; at_step_under(scanner, block.indent); link = &(*link)->next) {
        if (indent.data && !span_equal(indent, scan_indent(scanner)))
            return fail_here(
                scanner, "its indentation matches no step above it; check for tabs among spaces");
        indent = scan_indent(scanner);
        if (scan_phrase(scanner, "policy"))
            return fail_here(scanner,
                             "`policy` is for the whole file; put it before the first scenario");
        struct step *step = *link = arena_new(scanner->arena, struct step, 1);
        if (!parse_line(parser, step))
            return false;
        if (block.in_command && step->kind >= STEP_AGENT)
            return fail_here(scanner,
                             "a command stays in its own session; do not indent this under one");
        step->overrides |= block.overrides;
        struct block inner = {indent,
                              block.depth,
                              block.times * step->times,
                              block.bytes + (scanner->at - indent.data),
                              block.in_command,
                              step->overrides};
        if (!count_step(parser, &inner) || !parse_below(parser, step, inner))
            return false;
    }
    return true;
}

static bool parse_scenario(struct parser *parser, struct scenario *scenario)
{
    struct scanner *scanner = &parser->scanner;
    if (!scan_phrase(scanner, "scenario"))
        return scan_fail_unknown(scanner,
                                 "a heading such as `scenario a push needs tests`, before any step",
                                 (const char *const[]){"scenario", "policy", NULL});
    struct scanner heading = *scanner;
    scan_mark(scanner, ":");
    scenario->line = scanner->line;
    scenario->name = scan_rest_of_line(scanner);
    if (!*scenario->name)
        return fail_here(scanner, "the scenario has no name; say what it shows");
    parser->running = (struct names){0};
    parser->acted = false;
    return parse_block(parser, (struct block){.times = 1}, &scenario->steps) &&
           (parser->acted ||
            fail_here(&heading,
                      "this scenario has no command, request or call, so it tests nothing"));
}

bool scenario_parse(struct scenario_file *file, struct policy_source source, struct arena *arena,
                    struct error *err)
{
    *file = (struct scenario_file){source.name};
    struct parser parser = {.file = file};
    struct scanner *scanner = &parser.scanner;
    if (!scanner_start(scanner, source, arena, err))
        return false;
    if (scan_to_line(scanner) && scan_phrase(scanner, "policy")) {
        if (!scan_words(scanner, PLAIN_WORD, "the policy's files", &file->policies) ||
            !scan_finish_line(scanner))
            return false;
        if (scan_to_line(scanner) && scan_phrase(scanner, "policy"))
            return fail_here(scanner, "name all of the policy's files on one line");
    }
    for (struct scenario **link = &file->scenarios; scan_to_line(scanner); link = &(*link)->next) {
        *link = arena_new(arena, struct scenario, 1);
        if (!parse_scenario(&parser, *link))
            return false;
    }
    return file->scenarios || fail(err,
                                   "%s: it has no scenario; start one with a line such as "
                                   "`scenario a push needs tests`",
                                   source.name);
}
