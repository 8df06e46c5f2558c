#include "broker/review/apply.h"

#include <stdio.h>

#include "broker/api/wire.h"
#include "broker/review/changes/hazards.h"
#include "broker/review/durability.h"
#include "broker/review/patch.h"
#include "broker/review/store.h"
#include "broker/review/write_back.h"
#include "common/text/text.h"

struct application {
    struct selection *selection;
    const struct apply_options *options;
    struct changes *changes;
    struct arena *arena;
    struct consent consent;
    struct commits_application git;
    json_t *conflicts, *held;
    const char *refusal; /* why nothing is written, or NULL */
};

static void application_free(struct application *application)
{
    if (application->git.review)
        commits_application_free(&application->git);
    json_decref(application->conflicts);
    json_decref(application->held);
}

/* Each as it was typed, which is how Weir prints them, and as it is from the working directory. */
static struct string_list spell_both_ways(const struct application *application,
                                          struct string_list typed)
{
    struct string_list both = {arena_new(application->arena, const char *, 2 * typed.count)};
    VEC_EACH (each, &typed) {
        const char *located = selection_locate(application->selection, *each, application->arena);
        both.items[both.count++] = *each;
        if (located)
            both.items[both.count++] = located;
    }
    return both;
}

static bool check_digest(struct application *application, struct error *err)
{
    struct selection *selection = application->selection;
    if (!application->options->expected)
        return true;
    const char *digest =
        selection_describe_git(selection, err)
            ? changes_digest(application->changes, buffer_span(&selection->git.identity), err)
            : NULL;
    if (digest && !string_equal(digest, application->options->expected))
        application->refusal = "the changes are not those that --expect names. Look at them again "
                               "with `weir session diff`, and the same paths";
    return digest;
}

static void sort_out_conflicts(struct application *application)
{
    struct string_list overwritten =
        spell_both_ways(application, application->options->overwritten);
    CHANGES_EACH (change, application->changes) {
        VEC_EACH (path, &overwritten) {
            if (path_is_within(change->path, *path))
                change->conflict = NULL;
        }
        if ((change->is_left = change->conflict))
            notes_add(application->conflicts, change->path, change->conflict);
    }
}

static void refuse_for_conflicts(struct application *application)
{
    if (json_array_size(application->conflicts) && !application->options->skips_conflicts)
        application->refusal = "--skip-conflicts applies the rest, and --overwrite PATH takes the "
                               "review's version of a file";
}

static bool prepare_git(struct application *application, struct error *err)
{
    const struct selection *selection = application->selection;
    if (selection->paths.count)
        return true;
    struct commits_application *git = &application->git;
    *git = (struct commits_application){selection->review, selection->surroundings,
                                        &application->consent, application->arena,
                                        selection->ignored_repositories};
    if (!commits_prepare(git, err))
        return false;
    VEC_EACH (line, &git->conflicts)
        notes_add(application->conflicts, NULL, *line);
    VEC_EACH (line, &git->held)
        notes_add(application->held, NULL, *line);
    return true;
}

/* A folder counts only if it is itself such a place, as .vscode is. */
static bool is_flagged(const struct application *application, const struct change *change)
{
    return consent_covers(&application->consent, change->path, change->hazard_from);
}

static bool ask_about(struct application *application, struct change *change, bool *is_agreed,
                      struct error *err)
{
    cleanup_buffer struct buffer shown = {0};
    struct patch_facts facts;
    if (application->consent.may_ask && !change->repository &&
        !patch_add(&shown, application->changes, change, (struct patch_format){PATCH_TO_READ},
                   &facts, err))
        return false;
    *is_agreed = !change->is_left && consent_obtain(&application->consent, hazard_name(change),
                                                    change->hazard, buffer_span(&shown));
    return true;
}

static bool obtain_consents(struct application *application, struct error *err)
{
    const char *asked = "";
    bool is_agreed = false;
    CHANGES_EACH (change, application->changes) {
        if (!change->hazard || is_flagged(application, change))
            continue;
        if (!string_equal(asked, hazard_name(change)) &&
            !ask_about(application, change, &is_agreed, err))
            return false;
        asked = hazard_name(change);
        if ((change->is_left = !is_agreed))
            notes_add_once(application->held, asked, change->hazard);
    }
    return true;
}

static void check_durability(struct application *application)
{
    if (durability_is_in_doubt(application->selection->review) &&
        !consent_is_flagged(&application->consent, CRASH_CONSENT))
        application->refusal =
            CRASH_WARNING ". Read `weir session diff`, and then add --allow " CRASH_CONSENT;
}

static bool plan(struct application *application, struct error *err)
{
    check_durability(application);
    if (!check_digest(application, err))
        return false;
    if (application->refusal)
        return true;
    sort_out_conflicts(application);
    refuse_for_conflicts(application);
    application->consent.may_ask &= !application->refusal;
    if (!prepare_git(application, err))
        return false;
    refuse_for_conflicts(application);
    application->consent.may_ask &= !application->refusal;
    if (!obtain_consents(application, err))
        return false;
    changes_leave_dependents(application->changes);
    return true;
}

static bool write_files(struct application *application, struct error *err)
{
    cleanup_vec change_vec chosen = {0};
    CHANGES_EACH (change, application->changes)
        vec_push(&chosen, change);
    bool written = write_back(application->changes, err);
    VEC_EACH (change, &chosen) {
        if ((*change)->conflict)
            notes_add(application->conflicts, (*change)->path, (*change)->conflict);
    }
    return written;
}

static bool has_work(const struct application *application)
{
    CHANGES_EACH (change, application->changes)
        return true;
    return false;
}

/* The real tree is renewed first, in case this is interrupted, and last, for tests that ran
 * meanwhile. */
static bool carry_out(struct application *application, struct error *err)
{
    struct workspace real = *application->selection->surroundings;
    workspace_move_to(&real, application->changes->review->layers.items[0].real,
                      application->arena);
    bool has_files = has_work(application);
    bool has_commits = application->git.review && application->git.plan;
    if ((has_files || has_commits) && !workspace_renew_tree(&real, err))
        return false;
    if ((has_files && !write_files(application, err)) ||
        (application->git.review && !commits_apply(&application->git, err))) {
        error_append(err, ". The review still has everything: apply it again to finish");
        return false;
    }
    return !(has_files || application->git.applied.count) || workspace_renew_tree(&real, err);
}

static bool is_done(const struct application *application, const struct change *change)
{
    bool would_be = application->options->is_dry_run && !application->refusal && !change->is_left;
    return (change->is_applied || would_be) && change_is_worth_listing(change);
}

static void print_json(const struct application *application, bool is_complete)
{
    json_t *applied = json_array(), *git = json_array();
    VEC_EACH (change, &application->changes->list) {
        if (is_done(application, change))
            json_array_append_new(applied, wire_from_text(change->path));
    }
    VEC_EACH (line, &application->git.applied)
        json_array_append_new(git, wire_from_text(*line));
    cleanup_json json_t *all =
        json_pack("{s:s,s:b,s:s?,s:o,s:o,s:O,s:O,s:o}", "name", application->changes->review->name,
                  "complete", is_complete, "refusal", application->refusal, "applied", applied,
                  "git", git, "conflicts", application->conflicts, "held", application->held,
                  "omitted", selection_omissions(application->selection));
    json_dumpf(all, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
    putchar('\n');
}

static void print_text(const struct application *application, bool is_complete)
{
    cleanup_buffer struct buffer text = {0};
    VEC_EACH (change, &application->changes->list) {
        if (!is_done(application, change))
            continue;
        buffer_printf(&text, "%-8s  ", change_status(change));
        patch_add_name(&text, "", change->path);
        buffer_add_char(&text, '\n');
    }
    VEC_EACH (line, &application->git.applied) {
        text_add_printable(&text, span_of(*line), ESCAPE_NEWLINES);
        buffer_add_char(&text, '\n');
    }
    fputs(buffer_string(&text), stdout);
    fflush(stdout);

    cleanup_json json_t *omitted = selection_omissions(application->selection);
    notes_report(omitted, "these cannot come back:");
    notes_report(application->conflicts, "these have changed meanwhile, and stay in the review:");
    notes_report(application->held, "these need their own yes, and stay in the review. Give it on "
                                    "a terminal, or with --allow and the name:");
    if (application->refusal)
        report("nothing was applied: %s", application->refusal);
    else if (application->options->is_dry_run)
        report("nothing was applied, as this is a dry run");
    else if (is_complete && !text.size)
        report("there is nothing to apply");
}

/* Snapshots are worth keeping, as is whatever could not come back. */
static bool is_spent(const struct application *application)
{
    const struct selection *selection = application->selection;
    return !selection->paths.count && !selection->skips_ignored &&
           !application->git.is_unfinished && !application->changes->omissions.count &&
           !selection->review->is_running && !review_has(selection->review, REVIEW_SNAPSHOTS);
}

bool apply_selection(struct selection *selection, const struct apply_options *options,
                     bool *is_complete, struct error *err)
{
    CLEANUP(application_free)
    struct application application = {selection,
                                      options,
                                      &selection->changes,
                                      selection->changes.arena,
                                      .conflicts = json_array(),
                                      .held = json_array()};
    application.consent = (struct consent){spell_both_ways(&application, options->allowed),
                                           !options->is_json && !options->is_dry_run &&
                                               isatty(STDIN_FILENO) && isatty(STDERR_FILENO)};
    if (!plan(&application, err))
        return false;
    bool writes = !application.refusal && !options->is_dry_run;
    if (options->is_dry_run && !application.refusal && application.git.review)
        commits_foretell(&application.git);
    bool ended_well = !writes || carry_out(&application, err);
    *is_complete = ended_well && !application.refusal && !json_array_size(application.conflicts) &&
                   !json_array_size(application.held);
    (options->is_json ? print_json : print_text)(&application, *is_complete);
    if (!*is_complete || !writes)
        return ended_well;
    if (is_spent(&application))
        return review_make_blank(selection->review, err);
    if (application.git.review && !selection->review->is_running)
        commits_uncover(&application.git);
    return true;
}
