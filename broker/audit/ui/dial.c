#include "broker/audit/ui/dial.h"

#include <sys/param.h>

#include "broker/authoring/hindsight/hindsight.h"
#include "common/clock.h"

enum {
    MOST_LINES = 12,
    /* Up to here, no reading is put off. Past twice as many, a refusal's may be. */
    EXACT_POINTS = 1000,
};

struct point {
    int64_t time; /* the date */
    int64_t value;
};

struct line {
    struct buffer cells;
    char *key;
    int64_t asked_at; /* the position of its latest request */
    VEC(struct point) points;
};

static void line_free(struct line *line)
{
    buffer_free(&line->cells);
    free(line->key);
    free(line->points.items);
}

static void read_line(struct dial *dial, struct line *line, int64_t clock)
{
    struct point point = {clock + dial->pace->wall_offset};
    if (!gauge_read(dial->monitor, dial->gauge, buffer_span(&line->cells), clock, &point.value))
        return;
    if (line->points.count) {
        struct point last = line->points.items[line->points.count - 1];
        if (last.value == point.value)
            return;
        point.time = MAX(point.time, last.time); /* the date may have been set back */
    }
    vec_push(&line->points, point);
    dial->points++;
}

static void read_lines(struct dial *dial, int64_t clock)
{
    VEC_EACH (line, &dial->lines)
        read_line(dial, line, clock);
    dial->read_at = clock;
    dial->read_position = dial->position;
    dial->is_behind = false;
}

static void touch(struct dial *dial, int64_t clock)
{
    if (!dial->has_started)
        return;
    dial->is_behind = dial->points >= EXACT_POINTS &&
                      clock - dial->read_at < dial->pace->least_time &&
                      dial->position - dial->read_position < dial->pace->least_positions;
    if (!dial->is_behind)
        read_lines(dial, clock);
}

static void start(struct dial *dial)
{
    dial->has_started = true;
    if (!dial->gauge->has_key)
        vec_push(&dial->lines, (struct line){.key = copy_string("")});
    read_lines(dial, dial->pace->start);
}

static void catch_up(struct dial *dial, int64_t clock)
{
    if (!dial->has_started && clock >= dial->pace->start)
        start(dial);
    if (dial->is_behind && clock - dial->read_at >= dial->pace->least_time)
        read_lines(dial, dial->read_at + dial->pace->least_time);
}

void dial_advance(struct dial *dial, int64_t clock)
{
    for (; dial->next_lapse < dial->lapses.count; dial->next_lapse++) {
        int64_t lapse = dial->lapses.items[dial->next_lapse];
        if (lapse > clock)
            break;
        catch_up(dial, lapse);
        touch(dial, lapse);
    }
    catch_up(dial, clock);
}

/* The line that was asked about longest ago gives way. */
static struct line *line_for(struct dial *dial, struct gauge_key key)
{
    struct line *stalest = dial->lines.items;
    VEC_EACH (line, &dial->lines) {
        if (span_equal(buffer_span(&line->cells), key.cells))
            return line;
        if (line->asked_at < stalest->asked_at)
            stalest = line;
    }
    if (dial->lines.count == MOST_LINES) {
        dial->dropped_lines = true;
        line_free(stalest);
        vec_remove(&dial->lines, stalest);
    }
    struct line line = {.key = copy_string(key.text)};
    buffer_add(&line.cells, key.cells.data, key.cells.size);
    vec_push(&dial->lines, line);
    return &dial->lines.items[dial->lines.count - 1];
}

void dial_on_request(struct dial *dial, const struct policy_event *request, bool refused,
                     struct arena *arena)
{
    struct gauge_key key;
    if (!dial->has_started || !gauge_key_of(dial->policy, dial->gauge, request, &key, arena))
        return;
    struct line *line = line_for(dial, key);
    line->asked_at = request->position;
    if (!line->points.count ||
        (refused && dial->is_behind && line->points.count < 2 * EXACT_POINTS))
        read_line(dial, line, request->time);
}

void dial_on_event(struct dial *dial, const struct policy_event *event)
{
    int64_t lapse = event->time + dial->gauge->window + 1;
    if (lapse > dial->pace->start)
        vec_push(&dial->lapses, lapse);
    dial->position = event->position;
    touch(dial, event->time);
}

static json_t *json_of_line(const struct gauge *gauge, const struct line *line)
{
    json_t *points = json_array();
    VEC_EACH (point, &line->points)
        json_array_append_new(
            points, json_pack("[oI]", json_of_time(point->time), (json_int_t)point->value));
    return json_pack("{so so so ss sI sI so so}", "rule", json_of_text(gauge->rule->id),
                     "description", json_of_text(gauge->rule->description), "text",
                     json_of_text(gauge->text), "kind", gauge->is_sum ? "sum" : "count", "window",
                     (json_int_t)seconds_rounded_up(gauge->window), "limit",
                     (json_int_t)gauge->limit, "key", json_of_text(line->key), "points", points);
}

void dial_finish(struct dial *dial, int64_t clock, json_t *budgets)
{
    dial_advance(dial, clock);
    read_lines(dial, clock);
    VEC_EACH (line, &dial->lines)
        json_array_append_new(budgets, json_of_line(dial->gauge, line));
}

int64_t dial_next_lapse(const struct dial *dial)
{
    return dial->next_lapse < dial->lapses.count ? dial->lapses.items[dial->next_lapse] : INT64_MAX;
}

void dial_free(struct dial *dial)
{
    VEC_EACH (line, &dial->lines)
        line_free(line);
    free(dial->lines.items);
    free(dial->lapses.items);
}
