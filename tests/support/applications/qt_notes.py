"""A Qt program: a form, a long table, cards to drag, and Qt's own dialog to save with."""

import json
import sys
from pathlib import Path

from PyQt5 import QtWidgets

application = QtWidgets.QApplication(sys.argv)
window = QtWidgets.QMainWindow(windowTitle="Notes")
window.setGeometry(0, 0, 640, 400)
window.setCentralWidget(QtWidgets.QWidget())
form = QtWidgets.QFormLayout(window.centralWidget())

title = QtWidgets.QLineEdit()
secret = QtWidgets.QLineEdit(echoMode=QtWidgets.QLineEdit.Password)
urgent = QtWidgets.QCheckBox("Urgent")
to_do, done = QtWidgets.QListWidget(), QtWidgets.QListWidget()
for cards in (to_do, done):
    cards.setDragDropMode(QtWidgets.QAbstractItemView.DragDrop)
    cards.setFixedHeight(60)
to_do.addItems(["card"])
table = QtWidgets.QTableWidget(5000, 2)
for row in range(5000):
    table.setItem(row, 0, QtWidgets.QTableWidgetItem(f"row {row}"))
form.addRow("&Title", title)
form.addRow("Secret", secret)
form.addRow(urgent)
form.addRow("To do", to_do)
form.addRow("Done", done)
form.addRow(table)


def save():
    path, _ = QtWidgets.QFileDialog.getSaveFileName(window, "Save")
    cards = [done.item(row).text() for row in range(done.count())]
    Path(path).write_text(json.dumps([title.text(), urgent.isChecked(), cards]))


window.menuBar().addMenu("&File").addAction("Save", save, "Ctrl+S")
window.show()
application.exec()
