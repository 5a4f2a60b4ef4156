-- A released migration never changes. Times are seconds since 1970, or milliseconds where the name says so.
-- CLUSTERED stands for the words that store a table in the order of its key, where the database can.

-- One row. Each transaction that writes starts by updating it, and so has the store to itself.
CREATE TABLE recording (
    compute_workspace TEXT   NOT NULL,
    began             BIGINT NOT NULL,
    -- The leader that records, how far its record is known to be complete, and whether it has saved all before it left.
    term              TEXT   NOT NULL,
    complete_until_ms BIGINT NOT NULL,
    handed_over       BIGINT NOT NULL,
    -- What is older than these has been deleted.
    jobs_horizon      BIGINT NOT NULL,
    usage_horizon     BIGINT NOT NULL,
    hours_horizon     BIGINT NOT NULL
);
INSERT INTO recording VALUES ('', 0, '', 0, 0, 0, 0, 0);

-- The story is the record, as JSON. But for the submitter, the other columns repeat parts of it to search by.
CREATE TABLE jobs (
    id        TEXT   NOT NULL PRIMARY KEY,
    workspace TEXT   NOT NULL,
    namespace TEXT   NOT NULL,
    kind      TEXT   NOT NULL,
    name      TEXT   NOT NULL,
    submitter TEXT   NOT NULL,
    queue     TEXT   NOT NULL,
    cluster   TEXT   NOT NULL,
    state     TEXT   NOT NULL,
    created   BIGINT NOT NULL,
    -- 0 while the job waits, and -1 while it has a run.
    closed    BIGINT NOT NULL,
    size      BIGINT NOT NULL,
    story     TEXT   NOT NULL
);
CREATE INDEX jobs_by_namespace ON jobs (workspace, namespace, created);
CREATE INDEX jobs_by_name      ON jobs (name, created);
CREATE INDEX jobs_by_closing   ON jobs (closed, size);
-- Any mix of filters can be answered from this one, in order and without reading a story.
CREATE INDEX jobs_by_age       ON jobs (created, id, state, submitter, queue, cluster, workspace, namespace);

-- What the webhooks have heard, until the leader has seen the job.
CREATE TABLE submissions (
    id        TEXT   NOT NULL PRIMARY KEY,
    submitter TEXT   NOT NULL,
    created   BIGINT NOT NULL
) ${CLUSTERED};
CREATE INDEX submissions_by_age ON submissions (created);

-- Resource-seconds, for blocks of an hour, a day and eight days. Each length has all of the usage.
CREATE TABLE usage (
    span      BIGINT NOT NULL,
    start     BIGINT NOT NULL,
    workspace TEXT   NOT NULL,
    namespace TEXT   NOT NULL,
    submitter TEXT   NOT NULL,
    queue     TEXT   NOT NULL,
    cluster   TEXT   NOT NULL,
    flavor    TEXT   NOT NULL,
    resource  TEXT   NOT NULL,
    held      DOUBLE PRECISION NOT NULL,
    borrowed  DOUBLE PRECISION NOT NULL,
    lost      DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (span, start, workspace, namespace, submitter, queue, cluster, flavor, resource)
) ${CLUSTERED};

CREATE TABLE gaps (
    since  BIGINT NOT NULL,
    until  BIGINT NOT NULL,
    reason TEXT   NOT NULL,
    PRIMARY KEY (since, reason)
);
