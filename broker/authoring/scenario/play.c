#include "broker/authoring/scenario/play.h"

#include "broker/approval/desk.h"
#include "broker/authoring/scenario/expect.h"
#include "broker/authoring/scenario/stage.h"
#include "broker/session/decision/refusal.h"
#include "common/path.h"

enum {
    MAX_LEFT_RUNNING = 10000
};

#define START (1799064000 * SECOND)         /* Monday 2027-01-04, 12:00 UTC */
#define END_OF_TIME (253402300800 * SECOND) /* of the year 9999 */

/* Where the steps of a block happen. */
struct setting {
    int64_t parent;
    char cwd[PATH_MAX];
};

struct started {
    const struct step *step;
    int64_t action;
    struct cast cast;
    const char *cwd;
};

/* A function that takes one returns false to end the scenario, with `failure` or else `err` set. */
struct player {
    struct stage stage;
    struct cast cast;
    VEC(struct started) running;
    const struct step *current;
    int64_t turn;
    struct audience audience;
    struct failure *failure;
    struct arena *arena;
    struct error *err;
};

static bool play_block(struct player *player, const struct step *step, int64_t parent,
                       const char *cwd);

/* Nothing real happens on the very edge of a window, so a wait goes just past it. */
static bool wait_for(struct player *player, int64_t microseconds)
{
    player->stage.time = stage_now(&player->stage) + microseconds + 1;
    return player->stage.time < END_OF_TIME || fail(player->err, "the clock is past the year 9999");
}

/* Until the first action, the clock can also be set back: to any date, or to earlier today. */
static bool set_clock(struct player *player, struct time_step at)
{
    enum {
        WEEKDAY_OF_1970 = 3
    };
    int64_t now = stage_now(&player->stage), today = now - now % DAY;
    int64_t earliest = player->stage.seat ? now - now % SECOND : 0;
    int64_t time = at.date >= 0 ? at.date : today;
    if (at.weekday >= 0)
        time += (at.weekday + 7 - (today / DAY + WEEKDAY_OF_1970) % 7) % 7 * DAY;
    time += at.time >= 0 ? at.time : 0;
    if (time < earliest && at.date >= 0)
        return fail(player->err,
                    "that date has passed, and the clock cannot go back after an action");
    if (time < earliest)
        time += at.weekday >= 0 ? 7 * DAY : DAY;
    player->stage.time = time;
    return true;
}

static bool change_folder(struct player *player, struct setting *setting, const char *folder)
{
    cleanup_arena struct arena arena = {0};
    const char *path = path_absolute(&arena, setting->cwd, folder);
    if (strlen(path) >= sizeof setting->cwd)
        return fail(player->err, "the folder's path is longer than the limit of %d bytes",
                    PATH_MAX - 1);
    memcpy(setting->cwd, path, strlen(path) + 1);
    return true;
}

/* Plays what is indented under `step`, and then what becomes of the action. */
static bool go_on(struct player *player, const struct step *step, struct started started)
{
    if (!play_block(player, step->below, started.action, started.cwd))
        return false;
    player->current = step;
    if (step->sequel.running) {
        started.cwd = arena_string(&player->stage.arena, started.cwd);
        vec_push(&player->running, started);
        return player->running.count <= MAX_LEFT_RUNNING ||
               fail(player->err, "more than the limit of %d actions are running", MAX_LEFT_RUNNING);
    }
    if (!wait_for(player, step->sequel.lasts) ||
        !stage_enter(&player->stage, started.cast, player->err))
        return false;
    stage_end(&player->stage, started.step, started.action, &step->sequel);
    return true;
}

/* In the user's own log, that id is some other action's. */
static const char *without_pointer(const char *refusal, struct arena *arena)
{
    const char *pointer = strstr(refusal, "\n" POINTER_TO_LOG);
    return arena_span(
        arena, (struct span){refusal, pointer ? (size_t)(pointer + 1 - refusal) : strlen(refusal)});
}

static void on_late_verdict(void *id, const struct verdict *verdict)
{
    *(int64_t *)id = verdict->allowed ? verdict->action : 0;
}

/* Plays the person, for the one action that is held. Its verdict sets `*id`. */
static bool approve(struct player *player, const struct step *step, const int64_t *id)
{
    struct decider *decider = &player->stage.decider;
    const struct answer answer = {true, step->expected.granted / 1000};
    int64_t prompt = decider->holds.waiting.items[0]->approval.prompt;
    if (!answer_check(&answer, player->err) ||
        !history_lock(&decider->history, NULL, NULL, player->err) ||
        !prompt_answer(&decider->history, prompt, &answer, &(int64_t){0}, player->err) ||
        !history_commit(&decider->history, player->err))
        return false;
    decider_review(decider);
    return *id || fail(player->err, "it was approved, and then refused all the same");
}

static bool expect_no_decision(struct player *player, const struct step *step)
{
    if (expectation_is_met(&step->expected, &(struct verdict){.allowed = true, .refusal = ""},
                           false))
        return true;
    *player->failure = (struct failure){
        step, player->turn,
        expectation_text(&step->expected, player->stage.config->policy, player->arena),
        "allowed, since no rule mentions that file", ""};
    return false;
}

/* Sets the action's id, or 0 if it is refused or is none. */
static bool decide(struct player *player, const struct step *step, const struct setting *setting,
                   int64_t *id)
{
    struct stage *stage = &player->stage;
    if (!stage_enter(stage, player->cast, player->err))
        return false;
    *id = 0;
    if (stage_passes_by(stage, step, setting->parent, setting->cwd))
        return expect_no_decision(player, step);
    cleanup_arena struct arena arena = {0};
    struct action *action = stage_describe(stage, step, setting->parent, setting->cwd);
    bool faulty = action->fault;
    if (step->expected.held && !step->expected.refused) {
        action->on_verdict = on_late_verdict;
        action->context = id;
    }
    struct verdict verdict = decider_decide(&stage->decider, action, &arena);
    if (!verdict.action)
        return fail(player->err, "%s", verdict.refusal);
    for (size_t i = 0; i < verdict.rule_count; i++)
        player->audience.on_rule(player->audience.context, verdict.rules[i]);
    *id = verdict.allowed ? verdict.action : 0;
    if (expectation_is_met(&step->expected, &verdict, faulty))
        return !verdict.held || approve(player, step, id);
    *player->failure = (struct failure){
        step, player->turn, expectation_text(&step->expected, stage->config->policy, player->arena),
        verdict_text(&verdict, &step->expected, faulty, player->arena),
        without_pointer(verdict.refusal, player->arena)};
    return false;
}

static bool act(struct player *player, const struct step *step, const struct setting *setting)
{
    int64_t id;
    return decide(player, step, setting, &id) &&
           (!id || go_on(player, step, (struct started){step, id, player->cast, setting->cwd}));
}

/* Ends the one that has been running longest, in its own session. */
static bool end(struct player *player, const struct step *step)
{
    VEC_EACH (running, &player->running) {
        if (running->step->first_of_text != step->started)
            continue;
        struct started started = *running;
        memmove(running, running + 1,
                (player->running.items + --player->running.count - running) * sizeof *running);
        struct cast cast = player->cast;
        player->cast = started.cast;
        bool ended = go_on(player, step, started);
        player->cast = cast;
        return ended;
    }
    return fail(player->err, "that has ended already");
}

static bool play_step(struct player *player, const struct step *step, struct setting *setting)
{
    switch (step->kind) {
    case STEP_END:
        return end(player, step);
    case STEP_GROUP:
        return play_block(player, step->below, setting->parent, setting->cwd);
    case STEP_WAIT:
        return wait_for(player, step->microseconds);
    case STEP_AT:
        return set_clock(player, step->at);
    case STEP_CD:
        return change_folder(player, setting, step->name);
    case STEP_AGENT:
        return (player->cast.agent = step->name);
    case STEP_SESSION:
        return (player->cast.session = step->name);
    case STEP_TREE:
        return (player->cast.tree = step->name);
    default:
        return act(player, step, setting);
    }
}

static bool play_block(struct player *player, const struct step *step, int64_t parent,
                       const char *cwd)
{
    struct setting setting = {parent};
    memcpy(setting.cwd, cwd, strlen(cwd) + 1);
    int64_t outer_turn = player->turn;
    for (; step; step = step->next) {
        for (int64_t turn = 1; turn <= step->times; turn++) {
            player->current = step;
            player->turn = step->times > 1 ? turn : outer_turn;
            if (!play_step(player, step, &setting))
                return false;
        }
    }
    return true;
}

bool scenario_play(const struct scenario *scenario, const char *file, const struct config *config,
                   struct audience audience, struct failure *failure, struct arena *arena,
                   struct error *err)
{
    *failure = (struct failure){0};
    struct player player = {.cast = {"default", "default", "default"},
                            .current = scenario->steps,
                            .audience = audience,
                            .failure = failure,
                            .arena = arena,
                            .err = err};
    bool played = stage_open(&player.stage, config, START, err) &&
                  play_block(&player, scenario->steps, 0, SCENARIO_WORKSPACE);
    stage_close(&player.stage);
    free(player.running.items);
    return played || failure->step || fail_within(err, "%s:%d", file, player.current->line);
}
