-- Each exec, attach and port-forward. They are apart from the story, which drops its oldest notes.
CREATE TABLE sessions (
    id      TEXT   NOT NULL PRIMARY KEY,
    job     TEXT   NOT NULL,
    opened  BIGINT NOT NULL,
    session TEXT   NOT NULL
);
CREATE INDEX sessions_by_job ON sessions (job, opened);
CREATE INDEX sessions_by_age ON sessions (opened);

-- The end of what a container logged between two restarts. About is the record as JSON, without the text.
CREATE TABLE logs (
    id        TEXT   NOT NULL PRIMARY KEY,
    job       TEXT   NOT NULL,
    workspace TEXT   NOT NULL,
    attempt   BIGINT NOT NULL,
    run       BIGINT NOT NULL,
    failed    BIGINT NOT NULL,
    kept_ms   BIGINT NOT NULL,
    size      BIGINT NOT NULL,
    about     TEXT   NOT NULL,
    text      BYTEA  NOT NULL
);
CREATE INDEX logs_by_job       ON logs (job, size);
CREATE INDEX logs_by_workspace ON logs (workspace, kept_ms);
CREATE INDEX logs_by_age       ON logs (kept_ms);

-- The sum of each workspace's logs.size, so that a limit can be checked at every write.
CREATE TABLE log_sizes (
    workspace TEXT   NOT NULL PRIMARY KEY,
    size      BIGINT NOT NULL
) ${CLUSTERED};
