/* `weir log export`: to a file, or to a collector. */
#include <inttypes.h>
#include <signal.h>

#include "broker/audit/export/files.h"
#include "broker/audit/export/shipment.h"
#include "broker/cli/log/log.h"
#include "common/process.h"

enum {
    DEFAULT_PATIENCE_SECONDS = 60
};

struct export_options {
    struct log_source source;
    struct log_filters filters;
    const char *format, *output;
    struct destination_flags destination;
    bool send, follow, forget;
    const char *retry_for, *from, *cursor;
};

/* Those that only sending takes. */
static const struct cli_option *sending_options(struct export_options *options, struct arena *arena)
{
    struct destination_flags *to = &options->destination;
    const struct cli_option table[] = {
        {"follow", NULL, "Go on sending as sessions write", .flag = &options->follow},
        {"header-file", "FILE", "Lines of 'Name: value' to send, such as a token",
         &to->header_file},
        {"header", "'N: V'", "One that is no secret; repeatable", .list = &to->headers},
        {"protocol", "KIND", "http/protobuf (the default) or http/json", &to->protocol},
        {"compression", "KIND", "none (the default) or gzip", &to->compression},
        {"ca", "FILE", "The authority of the collector's certificate", &to->ca},
        {"client-cert", "FILE", "A certificate to show the collector", &to->client_cert},
        {"client-key", "FILE", "Its key, if that is not in the same file", &to->client_key},
        {"retry-for", "SECONDS",
         "How long an outage may last (default: 60; with --follow, any time)", &options->retry_for},
        {"from", "RECORD", "Start there, and not where the last run stopped", &options->from},
        {"cursor", "NAME", "Keep a separate place in the history for this endpoint",
         &options->cursor},
        {"forget", NULL, "Send nothing, and drop this endpoint's place", .flag = &options->forget},
        {0},
    };
    return arena_copy(arena, table, 1, sizeof table);
}

/* The options of a table that were given, as "--name\nvalue\n". */
static const char *spell_given(const struct cli_option *table, struct arena *arena)
{
    cleanup_buffer struct buffer text = {0};
    for (const struct cli_option *option = table; option->name; option++) {
        for (size_t i = 0; option->list && i < option->list->count; i++)
            buffer_printf(&text, "--%s\n%s\n", option->name, option->list->items[i]);
        if (option->flag ? *option->flag : option->value && *option->value)
            buffer_printf(&text, "--%s\n%s\n", option->name, option->flag ? "" : *option->value);
    }
    return arena_span(arena, buffer_span(&text));
}

/* Endings under which JSON Lines would be a file that its program cannot open. */
static bool names_other_format(const char *ending)
{
    static const char *const others[] = {"db",  "sqlite",  "sqlite3", "xls", "xlsx", "ods",
                                         "tsv", "parquet", "pdf",     "htm", "xml",  "gz",
                                         "tgz", "xz",      "zst",     "zip"};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        if (strcasecmp(ending, others[i]) == 0)
            return true;
    }
    return false;
}

static bool choose_format(const struct export_options *options, enum export_format *format,
                          struct error *err)
{
    const char *dot = options->output ? strrchr(options->output, '.') : NULL;
    const char *name = options->format ?: dot ? dot + 1 : "";
    for (*format = 0; export_format_names[*format]; ++*format) {
        if (strcasecmp(name, export_format_names[*format]) == 0)
            return true;
    }
    *format = EXPORT_JSONL;
    return !(options->format || names_other_format(name)) ||
           fail(err, "there is no format '%s'; use jsonl, csv, otlp or html", name);
}

/* A mistyped name would give an empty export, which looks like a clean record. */
static bool open_histories(const struct export_options *options, const struct selection *selection,
                           struct shelf *shelf, struct arena *arena, struct error *err)
{
    return log_sources_open(&options->source, shelf, arena, err) &&
           (!selection || log_filters_doubt(selection, shelf, false, err));
}

static int write_file(struct export_options *options, const struct selection *selection,
                      struct arena *arena, struct error *err)
{
    const char *stray = spell_given(sending_options(options, arena), arena);
    if (*stray) {
        error_set(err, "%.*s is for sending to a collector; name one with --endpoint",
                  (int)strcspn(stray, "\n"), stray);
        return -1;
    }
    signal(SIGPIPE, SIG_DFL);
    signal(SIGXFSZ, SIG_IGN);
    cleanup_output struct output output = {0};
    cleanup_shelf struct shelf shelf = {0};
    enum export_format format;
    return output_open(&output, options->output, arena, err) &&
                   choose_format(options, &format, err) &&
                   open_histories(options, selection, &shelf, arena, err) &&
                   export_write(&output, format, &shelf, selection, err)
               ? 0
               : -1;
}

static bool read_sending(const struct export_options *options, struct shipment *shipment,
                         struct error *err)
{
    int64_t *patience = &shipment->courier.patience;
    *patience = options->follow ? -1 : DEFAULT_PATIENCE_SECONDS;
    if (options->output || strcasecmp(options->format ?: "otlp", "otlp") != 0)
        return fail(err, "a collector is sent OTLP; leave out --format and --output");
    if (options->retry_for &&
        (!span_to_number(span_of(options->retry_for), 10, patience) || *patience > INT32_MAX))
        return fail(err, "--retry-for takes a number of seconds, as in --retry-for 300");
    if (options->from &&
        (!span_to_number(span_of(options->from), 10, &shipment->from) || !shipment->from))
        return fail(err, "--from takes the number of a record; the first is 1");
    return choose_longest_value(&shipment->longest_value, err);
}

static int forget(const struct shipment *shipment, struct error *err)
{
    size_t count = 0;
    VEC_EACH (history, &shipment->shelf->histories) {
        if (!cursors_remove(shipment->state_root, (*history)->path, shipment->label, &count, err))
            return -1;
    }
    report(count ? "forgot what was sent to %s" : "there is nothing to forget for %s",
           shipment->label);
    return count ? 0 : EXIT_NEGATIVE;
}

static int ship(struct shipment *shipment, struct error *err)
{
    signal(SIGPIPE, SIG_IGN);
    allow_many_files(); /* each history's cursor takes one */
    bool sent = shipment_send(shipment, err);
    if (sent || shipment->accepted)
        report("sent %" PRId64 " event%s to %s", shipment->accepted,
               shipment->accepted == 1 ? "" : "s", shipment->label);
    if (!sent && !shipment->is_at_fault)
        return -1;
    if (!sent)
        report("%s", err->message);
    if (shipment->skipped_some) {
        error_set(err, "some histories were not sent in full");
        return -1;
    }
    return sent && !shipment->lost_some ? 0 : EXIT_NEGATIVE;
}

static int send_events(const struct export_options *options, const struct selection *selection,
                       const char *filters, struct arena *arena, struct error *err)
{
    cleanup_destination struct otlp_destination destination = {0};
    cleanup_shelf struct shelf shelf = {.waits = options->follow, .keeps_unreadable = true};
    cleanup_shipment struct shipment shipment = {
        {&destination}, &shelf, selection, .filters = filters, .follows = options->follow};
    cleanup_vec otlp_attributes resource = {0};
    struct workspace place;
    if (!read_sending(options, &shipment, err) ||
        !destination_choose(&destination, &options->destination, arena, err) ||
        !describe_resource(&resource, NULL, NULL, arena, err) || /* only to check its variable */
        !workspace_find_surroundings(&place, arena, err) ||
        !open_histories(options, selection, &shelf, arena, err))
        return -1;
    shipment.state_root = place.state_root;
    shipment.label = options->cursor
                         ? arena_printf(arena, "%s --cursor %s", destination.name, options->cursor)
                         : destination.name;
    if (options->forget)
        return forget(&shipment, err);
    if (shipment.from && shelf.is_several) {
        error_set(err, "--from counts the records of one history; name it with --history");
        return -1;
    }
    shipment.courier.poster = poster_open(&destination.post, err);
    return shipment.courier.poster ? ship(&shipment, err) : -1;
}

int cli_log_export(char **argv, struct arena *arena, struct error *err)
{
    struct export_options options = {0};
    const struct cli_option table[] = {
        {"format", "FORMAT", "jsonl, csv, otlp or html (default: the output's ending, or jsonl)",
         &options.format},
        {"output", "FILE", "Write this file, and not to standard output", &options.output},
        {"endpoint", "URL", "Send what is new to this OTLP/HTTP collector",
         &options.destination.endpoint},
        {"send", NULL, "The same, to the one in OTEL_EXPORTER_OTLP_ENDPOINT",
         .flag = &options.send},
        {0},
    };
    const struct cli_option *filters = log_filter_options(&options.filters, arena);
    const struct cli_syntax syntax = {
        "weir log export [options]",
        "Writes the history as a file, or sends it to an OpenTelemetry collector.",
        cli_join_options(
            cli_join_options(log_sources_options(&options.source, arena), filters, arena),
            cli_join_options(table, sending_options(&options, arena), arena), arena)};
    struct string_list none;
    struct selection selection;
    if (!cli_parse(&syntax, argv, &none, arena, err) ||
        !log_filters_select(&options.filters, &selection, arena, err))
        return -1;
    const char *typed = spell_given(filters, arena);
    const struct selection *chosen = *typed ? &selection : NULL;
    return options.send || options.destination.endpoint
               ? send_events(&options, chosen, typed, arena, err)
               : write_file(&options, chosen, arena, err);
}
