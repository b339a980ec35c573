SELECT 'order ' || o.number, o.status, printf('%.2f', o.total_incl_tax) AS total,
    (SELECT line1 FROM order_shippingaddress WHERE id = o.shipping_address_id) AS street,
    (SELECT group_concat(line, ', ') FROM (
        SELECT quantity || ' x ' || title AS line FROM order_line
        WHERE order_id = o.id ORDER BY title)) AS lines,
    (SELECT coalesce(group_concat(voucher_code), '') FROM order_orderdiscount
        WHERE order_id = o.id) AS voucher
FROM order_order o;

SELECT 'basket-line ' || l.id, p.title AS product, l.quantity, b.status AS basket
FROM basket_line l JOIN basket_basket b ON b.id = l.basket_id
    JOIN catalogue_product p ON p.id = l.product_id
WHERE b.status IN ('Open', 'Saved');

SELECT 'address ' || id, first_name || ' ' || last_name AS name, line1 AS street, line4 AS town,
    postcode, is_default_for_shipping AS is_default
FROM address_useraddress;

SELECT 'wish-list ' || id, name, visibility FROM wishlists_wishlist;

SELECT 'wish ' || l.id, w.name AS list, l.title AS product, l.quantity
FROM wishlists_line l JOIN wishlists_wishlist w ON w.id = l.wishlist_id;

SELECT 'review ' || r.id, p.title AS product, r.score, r.title, r.body AS text, r.total_votes
FROM reviews_productreview r JOIN catalogue_product p ON p.id = r.product_id;

SELECT 'stock-alert ' || a.id, p.title AS product, a.status
FROM customer_productalert a JOIN catalogue_product p ON p.id = a.product_id;

SELECT 'customer ' || username, first_name, last_name, email FROM auth_user
