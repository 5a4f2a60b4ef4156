-- How long jobs waited for their first start, booked at that start. The blocks are those of usage.
CREATE TABLE waits (
    span      BIGINT NOT NULL,
    start     BIGINT NOT NULL,
    workspace TEXT   NOT NULL,
    namespace TEXT   NOT NULL,
    submitter TEXT   NOT NULL,
    queue     TEXT   NOT NULL,
    cluster   TEXT   NOT NULL,
    jobs      BIGINT NOT NULL,
    total     DOUBLE PRECISION NOT NULL,
    longest   DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (span, start, workspace, namespace, submitter, queue, cluster)
) ${CLUSTERED};
