CREATE TABLE tickets (id serial PRIMARY KEY, title text NOT NULL, is_open boolean DEFAULT true);
INSERT INTO tickets (title) VALUES ('The printer jams'), ('The kitchen tap drips');
