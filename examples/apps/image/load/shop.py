"""Fill Oscar through its own models. Run it with `django-admin shell`, which sets Django up."""

from __future__ import annotations

import io
import random
from datetime import timedelta
from decimal import Decimal
from typing import Any

from company import shop
from company.people import ME, TODAY, days_ago
from django.conf import settings
from django.contrib.auth.models import User
from django.contrib.sites.models import Site
from django.core.files.base import ContentFile
from django.db import transaction
from django.test import Client
from oscar.apps.catalogue.categories import create_from_breadcrumbs
from oscar.apps.order.utils import OrderCreator
from oscar.apps.partner.strategy import Default
from oscar.apps.shipping.methods import Free
from oscar.core.loading import get_model
from oscar.core.prices import Price
from PIL import Image, ImageDraw

COLOURS = dict(
    zip(shop.BRANDS, ["#35608d", "#a4493d", "#4b7f52", "#7a5c99", "#b07d2b"], strict=True)
)
VERDICTS = {2: "Not for me", 3: "Does the job", 4: "Good value", 5: "Would buy again"}
chance = random.Random("reviews")


def create(model: str, /, **fields: Any) -> Any:
    return get_model(*model.split(".")).objects.create(**fields)


def picture(product: shop.Product) -> ContentFile:
    """A carton with the brand's label."""
    image = Image.new("RGB", (400, 310), "white")
    draw = ImageDraw.Draw(image)
    draw.rounded_rectangle((40, 25, 360, 285), 18, COLOURS[product.brand])
    draw.rectangle((40, 150, 360, 235), "#f4efe6")
    draw.text((200, 90), product.brand, "white", anchor="mm", font_size=50)
    draw.text((200, 192), product.kind, "#333333", anchor="mm", font_size=42)
    saved = io.BytesIO()
    image.save(saved, "JPEG")
    return ContentFile(saved.getvalue(), f"{product.id}.jpg")


def add_catalogue() -> None:
    partner = create("partner.Partner", name="Deskwright")
    goods = create("catalogue.ProductClass", name="Office supplies")
    categories = {
        kind: create_from_breadcrumbs(f"{department} > {kind}")
        for kind, (department, *_) in shop.KINDS.items()
    }
    for product in shop.PRODUCTS:
        code = f"DW{product.id:05d}"
        about = {"title": product.title, "description": product.description, "upc": code}
        made = create("catalogue.Product", id=product.id, product_class=goods, **about)
        create("catalogue.ProductCategory", product=made, category=categories[product.kind])
        create("catalogue.ProductImage", product=made, original=picture(product))
        stock = {"price": Decimal(product.cents) / 100, "num_in_stock": product.stock}
        create("partner.StockRecord", product=made, partner=partner, partner_sku=code, **stock)
        for score in chance.choices(list(VERDICTS), k=chance.randint(0, 2)):
            review = create(
                "reviews.ProductReview",
                product=made,
                score=score,
                title=VERDICTS[score],
                body=f"We have had it in the office for {chance.randint(2, 11)} months.",
                name=f"Customer {chance.randint(1000, 9999)}",
                email="customer@deskwright.test",
            )
            review.date_created = days_ago(chance.randint(5, 300), chance)
            review.save()


def add_vouchers() -> None:
    everything = create("offer.Range", name="Everything", includes_all_products=True)
    for code, percent in shop.VOUCHERS.items():
        offer = create(
            "offer.ConditionalOffer",
            name=f"{percent}% off",
            offer_type="Voucher",
            condition=create("offer.Condition", range=everything, type="Count", value=1),
            benefit=create("offer.Benefit", range=everything, type="Percentage", value=percent),
        )
        valid = {"start_datetime": TODAY - timedelta(999), "end_datetime": TODAY + timedelta(9999)}
        create("voucher.Voucher", name=code, code=code, **valid).offers.add(offer)


def add_customer() -> None:
    first, last = ME.name.split()
    user = User.objects.create_user(ME.login, ME.email, first_name=first, last_name=last)
    country = create(
        "address.Country",
        iso_3166_1_a2="GB",
        printable_name="United Kingdom",
        is_shipping_country=True,
    )
    addresses = [
        {"first_name": first, "last_name": last, "country": country}
        | {"line1": street, "line4": town, "postcode": postcode}
        for street, town, postcode in shop.ADDRESSES.values()
    ]
    for address in addresses:
        is_default = address is addresses[0]
        create("address.UserAddress", user=user, is_default_for_shipping=is_default, **address)
    for name in shop.WISH_LISTS:
        create("wishlists.WishList", owner=user, name=name, key=name.lower().replace(" ", ""))
    for order in shop.ORDERS:
        basket = create("basket.Basket", owner=user)
        basket.strategy = Default()
        for product, quantity in order.lines:
            basket.add_product(
                get_model("catalogue", "Product").objects.get(id=product.id), quantity
            )
        OrderCreator().place_order(
            basket,
            Price(settings.OSCAR_DEFAULT_CURRENCY, basket.total_excl_tax, tax=Decimal(0)),
            Free(),
            Free().calculate(basket),
            user=user,
            shipping_address=create("order.ShippingAddress", **addresses[0]),
            order_number=order.number,
            status="Delivered",
            date_placed=order.placed,
        )
        basket.submit()
    get_model("partner", "StockRecord").objects.update(num_allocated=0)


def add_everything() -> None:
    with transaction.atomic():
        Site.objects.update(domain="127.0.0.1", name="Deskwright")
        add_catalogue()
        add_vouchers()
        add_customer()


def make_thumbnails() -> None:
    """Otherwise each episode would scale the same pictures again."""
    for page in range(len(shop.PRODUCTS) // settings.OSCAR_PRODUCTS_PER_PAGE):
        assert Client().get(f"/shop/catalogue/?page={page + 1}").status_code == 200
