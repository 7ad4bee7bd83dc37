#include "api/metrics.h"

#include <fmt/core.h>

#include "core/text.h"
#include "status/assessment.h"

namespace tidemark::api {
namespace {

std::string label(std::string_view name, std::string_view value) {
  std::string text = fmt::format(",{}=\"", name);
  for (const char c : as_utf8(value)) {
    if (c == '\\' || c == '"' || c == '\n') text += '\\';
    text += c == '\n' ? 'n' : c;
  }
  return text += '"';
}

std::string labels_of(const TableName& name) {
  return label("schema", name.schema) + label("table", name.table);
}
std::string labels_of(const CopyName& name) {
  return label("sink", name.first) + labels_of(name.second);
}

std::optional<double> in_seconds(std::optional<Duration> time) {
  return time ? std::optional{std::chrono::duration<double>{*time}.count()} : std::nullopt;
}

class Exposition {
 public:
  explicit Exposition(const std::string& pipeline)
      : common_{label("pipeline", pipeline).substr(1)} {}

  // Starts a metric family, to which the samples that follow belong.
  void family(std::string_view name, std::string_view help, std::string_view type = {}) {
    name_ = fmt::format("tidemark_{}", name);
    if (type.empty()) type = name.ends_with("_total") ? "counter" : "gauge";
    text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, help, type);
  }

  template <typename Number>
  void sample(Number value, std::string_view labels = {}, std::string_view suffix = {}) {
    text_ += fmt::format("{}{}{{{}{}}} {}\n", name_, suffix, common_, labels, +value);
  }
  // What is unknown has no sample.
  template <typename Number>
  void sample(std::optional<Number> value, std::string_view labels = {}) {
    if (value) sample(*value, labels);
  }
  template <typename Number>
  void single(std::string_view name, std::string_view help, Number value) {
    family(name, help);
    sample(value);
  }

  std::string take() { return std::move(text_); }

 private:
  std::string common_;
  std::string name_;
  std::string text_;
};

void add_pipeline(const Status& status, const Assessment& assessment, Exposition& out) {
  out.family("build_info", "Always 1.");
  out.sample(1, label("version", TIDEMARK_VERSION));
  out.family("phase", "1 for what the instance is doing.");
  for (const std::string_view name : kPhaseNames) {
    if (name != phase_name(Phase::Stopped))
      out.sample(name == phase_name(status.phase), label("phase", name));
  }
  out.single("ready", "1 while /readyz succeeds.", assessment.is_ready());
  out.family("position_bytes", "The pipeline's positions, as offsets in the WAL.");
  for (const auto& [name, lsn] : {std::pair{"received", status.stream.received},
                                  {"accepted", status.everywhere(&SinkFigures::accepted)},
                                  {"durable", status.everywhere(&SinkFigures::durable)},
                                  {"confirmed", status.stream.confirmed}}) {
    if (lsn != Lsn{}) out.sample(lsn.offset(), label("position", name));
  }
  out.single("lag_bytes", "WAL that some sink does not hold durably.", assessment.lag.bytes);
  out.single("lag_seconds", "The age of the oldest WAL that some sink does not hold durably.",
             in_seconds(assessment.lag.time));
  const std::optional<JobFigures> job = status.foremost_job();
  out.single("load_progress_ratio", "How far the running load or backfill has come.",
             job ? job->fraction : std::nullopt);
  out.single("load_rows", "Rows that the running load or backfill has read.",
             job ? std::optional{job->rows} : std::nullopt);
}

void add_source(const Status& status, const Assessment& assessment, Exposition& out) {
  const std::optional<SourceHealth>& source = assessment.source;
  const auto slot = source ? source->retention : std::nullopt;
  out.single("source_up", "1 if the source answered the last poll.", assessment.source_answers);
  out.single("source_retries_total", "Attempts to read the source that failed.",
             status.source_retries);
  out.single("retained_wal_bytes", "WAL that the slot keeps on the source.",
             slot ? std::optional{slot->bytes} : std::nullopt);
  out.single("wal_budget_bytes", "The WAL that the slot may keep.", assessment.wal_budget);
  out.single("safe_wal_size_bytes",
             "WAL that can be written before the server may invalidate the slot.",
             slot ? slot->margin : std::nullopt);
  out.single("log_margin_seconds",
             "The least time until the source may remove binlog or oplog that is needed.",
             in_seconds(source ? source->time_to_expiry : std::nullopt));
  out.single("slot_dropped", "1 from dropping the slot over wal_budget until the reload begins.",
             status.slot_dropped);
  out.single("journal_bytes", "The size of the journal's files.", status.journal_bytes);
  out.single("journal_max_bytes", "Its max_size.", status.config->journal.max_size);
  out.single("journal_full", "1 while the journal cannot take what a sink needs.",
             status.journal_bytes ? std::optional{status.stream.is_journal_full} : std::nullopt);
  out.single("wal_unbounded", "1 while a log holds the slot beyond its budget.",
             source ? std::optional{assessment.is_wal_unbounded} : std::nullopt);
  out.family("wal_status", "1 for the slot's wal_status.");
  for (const char* const name : {"reserved", "extended", "unreserved", "lost"}) {
    if (slot) out.sample(slot->status == name, label("status", name));
  }
}

void add_histogram(const LatencyHistogram& histogram, const std::string& labels, Exposition& out) {
  std::uint64_t count = 0;
  for (std::size_t i = 0; i < histogram.counts.size(); ++i) {
    const std::string bound = i < LatencyHistogram::kBounds.size()
                                  ? fmt::format("{}", LatencyHistogram::kBounds[i])
                                  : "+Inf";
    out.sample(count += histogram.counts[i], labels + label("le", bound), "_bucket");
  }
  out.sample(histogram.sum, labels, "_sum");
  out.sample(count, labels, "_count");
}

void add_sinks(const Config& config, const Status& status, const Assessment& assessment,
               Exposition& out) {
  const auto for_each_sink = [&](std::string_view name, std::string_view help, auto value_of) {
    out.family(name, help);
    for (std::size_t i = 0; i < config.sinks.size(); ++i)
      out.sample(value_of(i), label("sink", config.sinks[i].name));
  };
  for_each_sink("sink_lag_bytes", "WAL that the sink does not hold durably.",
                [&](std::size_t i) { return assessment.sinks[i].lag.bytes; });
  for_each_sink("sink_lag_seconds",
                "The age of the oldest WAL that the sink does not hold durably.",
                [&](std::size_t i) { return in_seconds(assessment.sinks[i].lag.time); });
  out.family("sink_state", "1 for what the sink's lane is doing.");
  for (std::size_t i = 0; i < config.sinks.size(); ++i) {
    for (const std::string_view name : kLaneStateNames)
      out.sample(name == lane_state_name(status.sinks[i].state),
                 label("sink", config.sinks[i].name) + label("state", name));
  }
  for_each_sink("sink_journal_bytes", "The journal's files that the sink still needs.",
                [&](std::size_t i) { return status.sinks[i].journal_bytes; });
  for_each_sink("sink_let_go", "1 if the sink has missed changes, and will be backfilled.",
                [&](std::size_t i) { return status.sinks[i].is_let_go; });
  for_each_sink("sink_holding_slot", "1 for the sink that the slot is waiting for.",
                [&](std::size_t i) { return assessment.holder && assessment.holder->sink == i; });
  for_each_sink("sink_stuck", "1 if the sink has had work and not moved for stuck_after.",
                [&](std::size_t i) { return assessment.sinks[i].is_stuck; });
  for_each_sink("sink_retries_total", "Requests and attempts that failed in the sink.",
                [&](std::size_t i) { return status.sinks[i].retries; });
  for_each_sink("dead_letters_total", "Rows that the sink refused and that were set aside.",
                [&](std::size_t i) { return status.sinks[i].dead_letters_total; });
  for_each_sink("sink_dead_letters", "Rows that wait in the sink's dead letter file.",
                [&](std::size_t i) { return status.sinks[i].dead_letters_waiting(); });
  out.family(
      "sink_latency_seconds",
      "For each transaction, from the oldest commit of its batch to being durable in the sink.",
      "histogram");
  for (std::size_t i = 0; i < config.sinks.size(); ++i)
    add_histogram(status.sinks[i].latency, label("sink", config.sinks[i].name), out);
}

void add_tables(const Status& status, Exposition& out) {
  const auto by_operation = [&](TableFigures::ByOperation TableFigures::* counts) {
    for (const auto& [name, table] : status.tables) {
      const std::string labels = labels_of(name);
      for (std::size_t op = 0; op < table.rows.size(); ++op)
        out.sample((table.*counts)[op], labels + label("op", op_name(static_cast<Op>(op))));
    }
  };
  out.family("rows_total", "Rows read from the source, replays included.");
  by_operation(&TableFigures::rows);
  out.family("row_bytes_total", "The size of those rows' values as text.");
  by_operation(&TableFigures::bytes);
  out.family("drift_total", "Changes to the table that the stream did not carry.");
  for (const auto& [name, table] : status.tables) out.sample(table.drifts, labels_of(name));
}

void add_copies(const Status& status, const Assessment& assessment, Exposition& out) {
  out.family("copy_wrong", "1 if the sink's copy of the table is known to differ from the source.");
  for (const auto& copy : status.copies)
    out.sample(assessment.wrong_copies.contains(copy.first), labels_of(copy.first));
  auto verdicts = status.verdicts;
  std::erase_if(verdicts, [&](const auto& entry) { return !status.copies.contains(entry.first); });
  out.family("verify_rows", "Rows that the last verify compared, and found at fault.");
  for (const auto& [name, verdict] : verdicts) {
    for (const auto& [result, rows] : {std::pair{"compared", verdict.rows},
                                       {"missing", verdict.missing},
                                       {"extra", verdict.extra},
                                       {"different", verdict.different}}) {
      out.sample(rows, labels_of(name) + label("result", result));
    }
  }
  out.family("verify_timestamp_seconds", "When the copy was last verified.");
  for (const auto& [name, verdict] : verdicts)
    out.sample(verdict.time.time_since_epoch() / std::chrono::seconds{1}, labels_of(name));
}

}  // namespace

std::string metrics_text(const Status& status) {
  const Config& config = *status.config;
  const Assessment assessment = assess(status, Clock::now());
  Exposition out{config.name};
  add_pipeline(status, assessment, out);
  add_source(status, assessment, out);
  add_sinks(config, status, assessment, out);
  add_tables(status, out);
  add_copies(status, assessment, out);
  return out.take();
}

}  // namespace tidemark::api
