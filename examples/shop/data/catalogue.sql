CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT, about TEXT, cents INTEGER, stock INTEGER);
CREATE TABLE cart (visitor TEXT, product INTEGER, quantity INTEGER, PRIMARY KEY (visitor, product));
CREATE TABLE orders (id INTEGER PRIMARY KEY, name TEXT, address TEXT, shipping TEXT, items TEXT, cents INTEGER);

INSERT INTO products (name, about, cents, stock) VALUES
    ('Steel kettle', 'One litre, for any hob.', 3400, 4),
    ('Copper kettle', 'Hammered by hand.', 8900, 2),
    ('Teapot', 'Stoneware, for four cups.', 2600, 6),
    ('Mug', 'Glazed in dark green.', 900, 20),
    ('Strainer', 'A fine mesh, with a rest.', 600, 12),
    ('Caddy', 'Keeps 250 g dry and dark.', 1400, 8),
    ('Assam', '250 g, malty and strong.', 1100, 30),
    ('Sencha', '100 g, from the first flush.', 1300, 15),
    ('Rooibos', '250 g, without caffeine.', 800, 25),
    ('Tray', 'Oak, with two handles.', 2900, 3),
    ('Timer', 'Three minutes of sand.', 700, 9),
    ('Glass kettle', 'One litre, for any hob but induction.', 2800, 5);
