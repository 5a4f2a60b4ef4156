-- What the third format adds for the job owner. It never changes.
INSERT INTO waits VALUES (3600, 1894712400, 'b', 'default', '', 'queue-b', 'east', 1, 60, 60);
INSERT INTO waits VALUES (86400, 1894665600, 'b', 'default', '', 'queue-b', 'east', 1, 60, 60);
INSERT INTO waits VALUES (691200, 1894579200, 'b', 'default', '', 'queue-b', 'east', 1, 60, 60);
